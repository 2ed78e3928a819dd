#!/usr/bin/env bash
# What the tests need from outside Python: a browser, and the peers that the reference R lacks.
set -euo pipefail

if ! command -v chromium >/dev/null && command -v apt-get >/dev/null && ((EUID == 0)); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null
fi

[[ -n ${FASTEXPR_RSCRIPT:-} ]] || exit 0
peers="tximport=r-bioc-tximport GEOquery=r-bioc-geoquery samr=r-cran-samr"
installed=$("$FASTEXPR_RSCRIPT" -e 'cat("", .packages(all.available = TRUE), "")')
missing=()
for peer in $peers; do
  [[ $installed == *" ${peer%=*} "* ]] || missing+=("${peer#*=}")
done
# The wrapper of the reference R installs Debian packages by name.
if ((${#missing[@]})); then "$FASTEXPR_RSCRIPT" --install "${missing[@]}" >/dev/null; fi
