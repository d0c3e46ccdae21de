"""The measurements behind the documented figures. Run ``python -m benchmarks --help``."""
