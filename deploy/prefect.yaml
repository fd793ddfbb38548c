# The same deployments as `roclake serve`, but for a work pool:
#   prefect work-pool create roclake --type process
#   prefect deploy --prefect-file deploy/prefect.yaml --all
#   ROCLAKE_CONFIG=/etc/roclake/settings.toml prefect worker start --pool roclake --limit 1
# roclake must be installed where the runs start. For a Docker or Kubernetes pool, give the image
# and ROCLAKE_CONFIG under job_variables.
# The worker's --limit keeps runs apart. Set no concurrency limit on the deployments or the pool:
# a run that a reboot cuts short would keep its slot, and block every later one.
name: roclake

# The flows are installed, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /tmp

deployments:
  - name: pool
    entrypoint: roclake_flows.nightly.nightly
    tags: [roclake]
    schedules:
      - cron: "0 6 * * *"
        timezone: UTC
    concurrency_limit: null
    work_pool:
      name: roclake

  - name: pool
    entrypoint: roclake_flows.archive.archive
    tags: [roclake]
    parameters:
      vacuum: true
    schedules:
      - cron: "0 12 * * 0"
        timezone: UTC
        active: false # until archive.cold_storage is set
    concurrency_limit: null
    work_pool:
      name: roclake
