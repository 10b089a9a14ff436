# shellcheck shell=bash
# Functions that install what is missing, for `./test` and the example. Source it.

die() {
  echo "$*" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

apt_install() {
  (($#)) || return 0
  has apt-get || die "There is no apt here. Install what Debian calls '$*', then run this again."
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  if ((EUID != 0)); then
    has sudo || die "There is no sudo here. As root, run 'apt-get install $*', then run this again."
    as_root=(sudo "${as_root[@]}")
  fi
  echo "Installing $*" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --no-install-recommends "$@"
}

# Takes the Debian packages that the caller lacks, and adds a C compiler and Node.js if need be.
install_system_packages() {
  local packages=("$@")
  has cc || packages+=(build-essential)
  has node || packages+=(nodejs)
  has npm || packages+=(npm)
  apt_install "${packages[@]}"
  node -e 'process.exit(parseInt(process.versions.node) >= 18 ? 0 : 1)' ||
    die "Node.js 18 or later is needed, and this is $(node --version)."
}

# A copy of the lock file records what was installed, so that a second run needs no network.
install_node_packages() {
  local lock=$1/package-lock.json installed=$1/node_modules/.installed
  cmp -s "$lock" "$installed" && return
  (cd "$1" && npm ci --include=dev --ignore-scripts --no-audit --no-fund)
  cp "$lock" "$installed"
}

install_python_packages() {
  local lock=$1/requirements.txt installed=$1/.venv/.installed
  cmp -s "$lock" "$installed" && return
  python3 -m venv --clear "$1/.venv"
  "$1/.venv/bin/python" -m pip install --quiet --requirement "$lock"
  cp "$lock" "$installed"
}

# Builds the workspace in the current directory, and exports WARREN_BIN.
build_warren() {
  cargo build --release --locked
  WARREN_BIN=$(cd "${CARGO_TARGET_DIR:-target}" && pwd)/release/warren
  export WARREN_BIN
}
