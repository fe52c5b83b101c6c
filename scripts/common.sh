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

# Prints the folder of the Kokkos that CMake finds, or else of the one built from Debian's source.
# Debian's binary package is passed over: it has no threads.
kokkos_folder() {
  local probe found
  probe=$(mktemp -d)
  found=$(cmake -S cmake/find_kokkos -B "$probe" 2>&1 | sed -n 's/^-- Kokkos folder: //p')
  rm -rf "$probe"
  if [ -n "$found" ]; then
    echo "$found"
  else
    scripts/build-debian-kokkos "$cache/kokkos" >&2 && echo "$cache/kokkos/lib/cmake/Kokkos"
  fi
}
