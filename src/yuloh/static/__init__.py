"""Programs, and descriptions of their inputs."""

from yuloh.static.input_spec import InputSpec
