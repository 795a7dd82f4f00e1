"""Everything that touches the outside world: sources, media, encoders, Dagster assets and the CLI."""

import os
import sys

# Nothing phones home. These must be in place before the libraries are imported.
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# OpenVINO has no such switch, but uses a silent stub when its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
