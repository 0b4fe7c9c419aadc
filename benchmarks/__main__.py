import argparse
import compileall
from pathlib import Path

import edge_runtime
import protocol
from benchmarks import device, handset, training, updates
from benchmarks.workbench import Workbench

BENCHMARKS = {
    "queries": device.queries,
    "context": device.context,
    "process": device.process,
    "features": device.features,
    "reading": training.reading,
    "training": training.against_als,
    "scale": training.scale,
    "sync": updates.large_feed,
    "kills": updates.kills,
    "fleet": updates.fleet,
    "handset": handset.taps,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(BENCHMARKS)}")
parser.add_argument("--data", type=Path, help="holds datasets as NAME/train; without it, all data is generated")
parser.add_argument("--work", type=Path, default=Path("build/bench"), help="keeps generated data and bundles")
found = parser.parse_args()
if unknown := set(found.names) - set(BENCHMARKS):
    parser.error(f"{unknown.pop()} is not a benchmark")
for package in (protocol, edge_runtime):  # as pip does for an installed package
    compileall.compile_dir(package.__path__[0], maxlevels=1, quiet=1)
bench = Workbench(found.data, found.work)
for name in found.names or BENCHMARKS:
    print(f"\n{name}", flush=True)
    for case, figures in BENCHMARKS[name](bench):
        shown = (
            f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}" for key, value in figures.items()
        )
        print(f"  {case}: {', '.join(shown)}", flush=True)
