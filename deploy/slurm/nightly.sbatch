#!/usr/bin/env bash
# One night's ingestion:  sbatch nightly.sbatch /shared/roclake/settings.toml
# For every night, put this in `scrontab -e`. It does not read the #SBATCH lines:
#   #SCRON --job-name=roclake-nightly --cpus-per-task=8 --mem=32G --time=04:00:00
#   0 6 * * * ROCLAKE=/shared/roclake/venv/bin/roclake /shared/roclake/nightly.sbatch /shared/roclake/settings.toml
#SBATCH --job-name=roclake-nightly
#SBATCH --dependency=singleton
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --output=roclake-nightly-%j.log
set -euo pipefail
settings=${1:?Name the settings file}
shift

if [[ -z ${PREFECT_API_URL:-} && -z ${PREFECT_HOME:-} ]]; then
    # The temporary server uses SQLite, whose locking is unsafe in a network home folder.
    PREFECT_HOME=$(mktemp -d)
    export PREFECT_HOME
    trap 'rm -rf "$PREFECT_HOME"' EXIT
fi

status=0
"${ROCLAKE:-roclake}" nightly --config "$settings" --workers "${SLURM_CPUS_PER_TASK:-1}" "$@" ||
    status=$?
# Exit status 3 is a completed run with problems listed in this log, so report success.
exit $((status == 3 ? 0 : status))
