#!/usr/bin/env bash
# Fills the directory $1 with moto, an imitation of the AWS APIs.
# Needs micromamba. Run it through ../install.sh.
set -euo pipefail

micromamba create -q -y -p "$1/conda" --override-channels -c conda-forge moto=5.1.22 flask flask-cors
