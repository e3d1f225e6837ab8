# shellcheck shell=bash
# Builds a Spark image without a container registry: Debian's JRE and Python, PyPI's pyspark, and hack/spark-image/.

# The name that the scenario asks for. The archive's name follows its content, so an edit is always loaded.
SPARK_IMAGE=localhost/tallyard-spark:test

spark_archive_name() {
  local inputs
  inputs=$(find hack/spark-image hack/lib/spark-image.sh -type f | LC_ALL=C sort | xargs cat)
  echo "$TALLYARD_STATE/spark/$(echo "$PYSPARK_SHA256 $inputs" | digest).tar"
}

# Sets a trap, so it needs a subshell of its own; `locked` gives it one.
build_spark_archive() {
  local archive=$1 root
  [[ -f $archive ]] && return 0
  if ! can_install_debian_packages || ! grep -qs '^12\.' /etc/debian_version; then
    die "building the Spark image takes root on Debian 12"
  fi
  install_debian_packages mmdebstrap podman python3-pip

  step "Building the Spark image (a few minutes, once)"
  SCRATCH=$(mktemp -d)
  trap 'rm -rf --one-file-system "$SCRATCH"' EXIT
  # apt downloads as an unprivileged user.
  chmod 755 "$SCRATCH"
  root=$SCRATCH/root

  bootstrap_debian "$root" openjdk-17-jre-headless python3 tini
  install_pyspark "$root/opt/spark"
  cp -R hack/spark-image/. "$root/"
  # Hadoop's libraries refuse a user without a name.
  quietly useradd --prefix "$root" --uid 185 --home-dir /tmp spark
  # As process 1, the JVM would leave the Python workers that end unreaped.
  import_image scratch_podman "$root" "$SPARK_IMAGE" 'ENTRYPOINT ["tini","--","entrypoint"]' 'USER 185' \
    'WORKDIR /tmp' 'ENV SPARK_HOME=/opt/spark' 'ENV PATH=/opt/spark/bin:/usr/local/bin:/usr/bin:/bin'

  rm -rf "${archive%/*}"
  mkdir -p "${archive%/*}"
  scratch_podman save --quiet --output "$archive.part" "$SPARK_IMAGE"
  mv "$archive.part" "$archive"
}

# install_pyspark HOME: the source package holds a whole Spark, which this lays out as a release of Spark is.
install_pyspark() {
  local home=$1 package=$SCRATCH/pyspark-$PYSPARK_VERSION
  echo "pyspark==$PYSPARK_VERSION --hash=sha256:$PYSPARK_SHA256" >"$SCRATCH/requirements.txt"
  quietly python3 -m pip download --no-deps --requirement "$SCRATCH/requirements.txt" --dest "$SCRATCH"
  tar -C "$SCRATCH" --no-same-owner -xf "$package.tar.gz"
  mkdir -p "$home/python"
  mv "$package"/deps/{bin,jars} "$home/"
  mv "$package/lib" "$home/python/"
  chmod -R a+rX "$home"
  chmod a+x "$home"/bin/*
}

# load_spark_archive ARCHIVE: into the workers alone, since it is large.
load_spark_archive() {
  [[ $(cat "$CLUSTER_STATE/spark-archive" 2>/dev/null) == "$1" ]] && return 0
  step "Loading $SPARK_IMAGE into the workers"
  quietly kind load image-archive --name "$TALLYARD_CLUSTER" --nodes="$TALLYARD_CLUSTER"-worker{,2} "$1"
  echo "$1" >"$CLUSTER_STATE/spark-archive"
}

# bootstrap_debian ROOT PACKAGE...: from the host's own sources, which are the mirror known to be in reach.
bootstrap_debian() {
  local sources=/etc/apt/sources.list.d/debian.sources
  [[ -f $sources ]] || sources=/etc/apt/sources.list
  quietly mmdebstrap --variant=essential --include="${*:2}" bookworm "$1" "$sources"
}
