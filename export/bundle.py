"""Writing a bundle: the two graphs and the SDs, checked before they replace anything."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from edge_runtime.shelf import Array, Status, join_lines, lay_out
from export.contract import DeviceModel
from export.graphs import onnx_files
from export.parity import check_parity
from protocol import manifest
from protocol.folders import check_replaceable, staged_folder
from protocol.service import Service
from protocol.tokens import tokens


def write_bundle(
    out: Path,
    model: DeviceModel,
    about: manifest.BundleManifest,
    services: Sequence[Service],
    vocabulary: Sequence[str],
    more: dict[str, Array],
) -> float:
    """Returns the agreement between trainer and device. The first `about.summary.items` services are the catalogue."""
    check_replaceable(out, manifest.BundleManifest)
    status = [Status.LISTED if row < about.summary.items else Status.UNLISTED for row in range(len(services))]
    files, arrays = lay_out(services, [tokens(service, about.buckets) for service in services], status, more)
    files[manifest.MODEL], files[manifest.ENCODER] = onnx_files(model)
    files[manifest.VOCABULARY] = join_lines(vocabulary)
    with staged_folder(out, msgspec.structs.replace(about, arrays=arrays), files) as draft:
        return check_parity(model, draft)
