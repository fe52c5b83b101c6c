# Shared by the scripts in this folder, which run from the repository root.

cache="${XDG_CACHE_HOME:-$HOME/.cache}/exabragg"

# Installs those of the named Debian packages that are missing. Without apt it does nothing,
# and the build then names what it cannot find.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local missing=() as_root=() package
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || true # An unrelated source may be out of reach.
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Installs what the library and its Python modules are built with.
install_build_packages() {
  install_packages ca-certificates cmake g++ git libdlpack-dev libhdf5-dev make ninja-build \
    python3-dev python3-venv xz-utils
}

# Usage: conda_environment PREFIX PACKAGE...
# Makes PREFIX hold these packages of conda-forge, unless an earlier call did.
conda_environment() {
  local prefix=$1 verb=create
  shift
  [ "$(cat "$prefix/requested" 2>/dev/null)" != "$*" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "micromamba was not found. It is needed to install $* from conda-forge." >&2
    echo "Put it on the PATH: https://mamba.readthedocs.io says how to get it." >&2
    return 1
  fi
  [ ! -d "$prefix/conda-meta" ] || verb=install
  micromamba "$verb" --yes --quiet --prefix "$prefix" --channel conda-forge "$@"
  echo "$*" >"$prefix/requested"
}

# Usage: debian_source PACKAGE TAR_ARGUMENT...
# Prints the folder of a Debian package's upstream source, which it unpacks there on first use.
# apt gets a private source list and state folder, so the machine's own set-up is left alone.
debian_source() (
  set -e
  folder=$cache/sources/$1
  if [ ! -e "$folder/complete" ]; then
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    mkdir -p lists/partial "$folder"
    private=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work"
      -o "APT::Sandbox::User=$(id -un)" -o "Dir::Etc::SourceList=$work/sources.list"
      -o Dir::Etc::SourceParts=/dev/null)

    echo "Fetching Debian's source package $1" >&2
    codename=$(. /etc/os-release && echo "$VERSION_CODENAME")
    keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    # shellcheck disable=SC2016 # apt fills in these fields.
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' \
      "Release: $codename" "Component: main" | sort -u |
      sed "s|^|deb-src [signed-by=$keyring] |" >sources.list
    apt-get "${private[@]}" update >&2 || true # A third party's list of the same name has no sources.
    apt-get "${private[@]}" source --download-only "$1" >&2
    tar -xf "$1"_*.orig.tar.?z -C "$folder" --no-same-owner "${@:2}"
    touch "$folder/complete"
  fi
  echo "$folder"
)

# Prints the folder of the source of Kokkos 3.4, which is a part of Debian's trilinos.
kokkos_source() {
  local folder
  folder=$(debian_source trilinos --wildcards --strip-components=2 '*/packages/kokkos/*') &&
    echo "$folder/kokkos"
}

# Usage: with_old_glibc COMMAND...
# Runs a command with conda-forge's g++ 12 as its compiler, whose programs need only glibc 2.28.
compilers=$cache/wheel/compilers
with_old_glibc() {
  conda_environment "$compilers" gxx_linux-64=12 sysroot_linux-64=2.28 dlpack zlib
  CC=$compilers/bin/x86_64-conda-linux-gnu-gcc CXX=$compilers/bin/x86_64-conda-linux-gnu-g++ "$@"
}
