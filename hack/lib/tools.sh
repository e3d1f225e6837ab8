# shellcheck shell=bash
# Installs pinned programs from conda-forge and links them into $TALLYARD_STATE/bin.

install_cluster_tools() {
  install_tools "kind kubectl helm" \
    "kubernetes-kind=$KIND_VERSION" "kubernetes-client=$KUBERNETES_VERSION" "kubernetes-helm=$HELM_VERSION"
}

install_lint_tools() {
  install_tools shellcheck "shellcheck=$SHELLCHECK_VERSION"
}

# For tests on a bare control plane. Kubernetes releases its servers for Linux only.
install_control_plane_tools() {
  [[ $(uname -s) == Linux ]] || return 0
  install_tools "etcd kube-apiserver kube-controller-manager kube-scheduler" \
    "etcd=$ETCD_VERSION" "kubernetes-server=$KUBERNETES_VERSION"
}

# install_tools "PROGRAM..." PACKAGE...
install_tools() {
  local programs=$1 program prefix
  shift
  install_packages "$@"
  prefix=$(package_prefix "$@")
  mkdir -p "$TALLYARD_STATE/bin"
  for program in $programs; do
    [[ $TALLYARD_STATE/bin/$program -ef $prefix/bin/$program ]] ||
      ln -sf "$prefix/bin/$program" "$TALLYARD_STATE/bin/"
  done
}

# Named for what it holds, so that a changed pin installs afresh.
package_prefix() { echo "$TALLYARD_STATE/packages/$(echo "$*" | digest)"; }

install_packages() { locked packages create_package_prefix "$@"; }

create_package_prefix() {
  local prefix
  prefix=$(package_prefix "$@")
  [[ -f $prefix/complete ]] && return 0
  have micromamba || install_micromamba
  step "Installing $*"
  rm -rf "$prefix"
  quietly micromamba create --yes --root-prefix "$TALLYARD_STATE/micromamba" --prefix "$prefix" \
    --override-channels --channel conda-forge "$@"
  touch "$prefix/complete"
}

install_micromamba() {
  local platform download=$TALLYARD_STATE/micromamba.download
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    "Darwin x86_64") platform=osx-64 ;;
    "Darwin arm64") platform=osx-arm64 ;;
    *) die "there are no pinned tools for $(uname -sm)" ;;
  esac
  step "Installing micromamba $MICROMAMBA_RELEASE"
  curl --fail --silent --show-error --location --output "$download" \
    "https://github.com/mamba-org/micromamba-releases/releases/download/$MICROMAMBA_RELEASE/micromamba-$platform" ||
    die "could not download micromamba, which installs the other tools; put it on PATH and run this again"
  chmod +x "$download"
  mkdir -p "$TALLYARD_STATE/bin"
  mv "$download" "$TALLYARD_STATE/bin/micromamba"
}

can_install_debian_packages() { [[ $EUID == 0 ]] && have apt-get; }

install_debian_packages() { locked apt install_missing_debian_packages "$@"; }

install_missing_debian_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]} with apt-get"
  quietly apt-get update
  DEBIAN_FRONTEND=noninteractive quietly apt-get install --yes --no-install-recommends "${missing[@]}"
}
