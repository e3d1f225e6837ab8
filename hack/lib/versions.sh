# shellcheck shell=bash disable=SC2034
# Every pinned version.

KUBERNETES_VERSION=1.34.3
KIND_VERSION=0.31.0
HELM_VERSION=4.2.0
SHELLCHECK_VERSION=0.11.0
ETCD_VERSION=3.4.16
COREDNS_VERSION=1.8.4
MICROMAMBA_RELEASE=2.9.0-0

# A node image is made for one release of kind, so these two change together.
KIND_NODE_IMAGE=docker.io/kindest/node:v$KUBERNETES_VERSION@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48

# Compiles the controller on a host that is not Linux.
RUST_IMAGE=rust:1.95-bookworm

# Spark, for hack/spark, with the SHA-256 of its source package.
PYSPARK_VERSION=4.0.1
PYSPARK_SHA256=9d1f22d994f60369228397e3479003ffe2dd736ba79165003246ff7bd48e2c73
