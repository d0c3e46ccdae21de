"""Run the command line as ``python -m pydm3d``."""

from pydm3d.cli.main import main

if __name__ == "__main__":
    main()
