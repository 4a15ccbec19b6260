"""The script of each rank that `spawn` starts. Its argument is the folder that holds the call."""

import os
import pickle
import sys
from multiprocessing import spawn
from pathlib import Path

if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), os.environ["PADDLE_TRAINER_ID"]
    with (folder / "call").open("rb") as file:
        preparation = pickle.load(file)
        os.environ["YULOH_IMPORTING_MAIN"] = "1"
        spawn.prepare(preparation)  # takes on the caller's path and directory, and imports its main module
        del os.environ["YULOH_IMPORTING_MAIN"]
        function, arguments = pickle.load(file)
    result = function(*arguments)
    try:
        data = pickle.dumps(result)
    except (pickle.PicklingError, TypeError, AttributeError) as error:  # a fault only if the caller asks for it
        (folder / f"refusal.{rank}").write_text(str(error))
    else:
        (folder / f"result.{rank}").write_bytes(data)
