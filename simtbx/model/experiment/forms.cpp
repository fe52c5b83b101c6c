#include "simtbx/model/experiment/forms.hpp"

namespace exabragg::experiment {

using namespace detail;

std::string_view the_one_given(std::string_view table, std::initializer_list<Given> alternatives) {
  std::string_view found;
  for (const Given& each : alternatives) {
    if (each.is_given && !found.empty()) {
      refuse(table, '.', found, " and ", table, '.', each.name, ": give one of the two");
    }
    found = each.is_given ? each.name : found;
  }
  if (found.empty()) {
    std::string others;
    for (const Given& each : std::span(alternatives).subspan(1)) {
      others += worded(others.empty() ? ", or " : " or ", each.name);
    }
    refuse(table, '.', alternatives.begin()->name, " is missing: add it", others);
  }
  return found;
}

void refuse_unused(std::string_view table, std::string_view reason,
                   std::initializer_list<Given> parameters) {
  for (const Given& each : parameters) {
    if (each.is_given) {
      refuse(table, '.', each.name, " has no use ", reason);
    }
  }
}

void refuse_count(std::string_view key, std::optional<std::int64_t> count) {
  if (count) {
    refuse(key, " = ", *count, " has no meaning for the continuous method, which integrates: ",
           "remove it, or give sampling.method = \"discrete\"");
  }
}

std::string shown(double value, int digits) {
  std::ostringstream text;
  text.precision(digits);
  text << value;
  return text.str();
}

std::string shown(std::span<const double> values, int digits) {
  std::string text;
  for (const double value : values) {
    text += (text.empty() ? "" : ", ") + shown(value, digits);
  }
  return worded('[', text, ']');
}

std::string shown(const Mat3& matrix) {
  return worded('[', matrix.x, ", ", matrix.y, ", ", matrix.z, ']');
}

} // namespace exabragg::experiment
