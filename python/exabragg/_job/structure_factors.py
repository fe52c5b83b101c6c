"""The [structure_factors] table."""

from exabragg._job.base import InputFile, OneOrMore, Table
from exabragg._structure_factors import StructureFactors


class StructureFactorsTable(Table):
    files: OneOrMore[InputFile]

    def build(self) -> StructureFactors:
        return StructureFactors.from_file(self.files)
