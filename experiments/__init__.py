"""The bundled experiments. Each module defines `experiment`."""
