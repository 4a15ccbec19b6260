"""`make fuzz`: each parser under atheris, for a given time. Inputs that fail are kept in `.fuzz_cache/`."""

import random
import subprocess
import sys
from pathlib import Path

import atheris

WATCHED = ["yuloh.formats", "yuloh.program", "yuloh.vision.datasets.idx"]
with atheris.instrument_imports(include=WATCHED):
    import yuloh.formats.reading.legacy
    import yuloh.formats.reading.onnx
    import yuloh.formats.reading.single_assignment  # noqa: F401
    from fuzz import bounds
    from fuzz.parsers import PARSERS


def fuzz(name, seconds):
    parser, corpus = PARSERS[name], Path(".fuzz_cache", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(parser.seeds):
        (corpus / f"seed-{index}").write_bytes(seed)

    def parse(data):
        parser.accepts(data)

    def mutate(data, limit, seed):
        rng = random.Random(seed)
        return atheris.Mutate(data, limit) if rng.random() < 0.3 else parser.mutate(data, rng)[:limit]

    flags = [f"-max_total_time={seconds}", f"-timeout={bounds.SECONDS}", f"-artifact_prefix={corpus}-", "-verbosity=0"]
    bounds.limit_memory()
    atheris.Setup(
        [sys.argv[0], *flags, "-print_final_stats=1", str(corpus)],
        parse,
        custom_mutator=mutate,
    )
    atheris.Fuzz()


if len(sys.argv) > 2:
    fuzz(sys.argv[2], int(sys.argv[1]))
else:  # atheris ends the process that it runs in
    failed = [name for name in PARSERS if subprocess.call([sys.executable, "-m", "fuzz", sys.argv[1], name])]
    sys.exit(f"these parsers failed: {', '.join(failed)}" if failed else 0)
