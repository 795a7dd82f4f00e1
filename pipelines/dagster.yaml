# Dagster's settings. `reelfuse run` and `reelfuse ui` copy this file into each project's history.

telemetry:
  enabled: false
nux:
  enabled: false

# Start runs at once. The store's own lock makes writers take turns.
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator

# Capturing stdout would take the terminal away from the progress bars. The loggers below reach the UI instead.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
python_logs:
  managed_python_loggers: [pipelines, fusion, store]

retention:
  sensor:
    purge_after_days: 1
