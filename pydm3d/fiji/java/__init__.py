"""The part of the bridge that runs beside the JVM. Only plain data and functions go in and out."""
