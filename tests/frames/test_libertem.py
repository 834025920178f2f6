"""LiberTEM's UDFs on our arrays, and our reductions against theirs."""

import numpy as np
import pytest
from detector_files import random_frames, write_raw
from libertem.api import Context
from libertem.io.corrections import CorrectionSet
from libertem.masks import circular, ring
from libertem.udf import UDF
from libertem.udf.com import CoMUDF
from libertem.udf.masks import ApplyMasksUDF
from libertem.udf.stddev import StdDevUDF
from libertem.udf.sum import SumUDF
from libertem.udf.sumsigudf import SumSigUDF
from numpy.testing import assert_allclose, assert_array_equal

import hyperslab as hs
import hyperslab.libertem

SCAN = random_frames((5, 7, 160, 192), ">u2", high=50)
ROI = np.random.default_rng(0).random((5, 7)) < 0.4


class FrameMax(UDF):
    def get_result_buffers(self):
        return {"intensity": self.buffer("nav")}

    def process_frame(self, frame):
        self.results.intensity[:] = frame.max()


class PartitionMin(UDF):
    def get_result_buffers(self):
        return {"intensity": self.buffer("nav")}

    def process_partition(self, partition):
        self.results.intensity[:] = partition[:, 0].min(axis=1)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    gaps = {"frame_header": 13, "frame_footer": 3}
    paths = write_raw(tmp_path_factory.mktemp("scan"), SCAN.reshape(35, 160, 192), [3, 20, 12], **gaps)
    return hs.open_raw(paths, ">u2", (160, 192), (5, 7), **gaps)


@pytest.mark.parametrize("roi", [None, ROI])
def test_udfs_of_every_kind_agree_with_our_reductions(context, scan, roi):
    dataset = context.load("hyperslab", scan, num_partitions=3)
    masks = np.stack([hs.disk((160, 192), 20), hs.ring((160, 192), 30, 60)])
    for udf, name, ours in [
        (SumUDF(), "intensity", scan.sum((0, 1), where=roi)),
        (SumSigUDF(), "intensity", scan.sum((2, 3), where=roi)),
        (StdDevUDF(), "std", scan.std((0, 1), where=roi)),
        (ApplyMasksUDF(lambda: masks), "intensity", scan.apply_masks(masks, roi)),
        (CoMUDF.with_params(), "raw_com", scan.center_of_mass(where=roi)),
        (FrameMax(), "intensity", scan.max((2, 3), where=roi)),
        (PartitionMin(), "intensity", scan.view[:, :, 0].min(2, where=roi)),
    ]:
        assert_allclose(context.run_udf(dataset, udf, roi=roi)[name].data, ours, rtol=1e-4)


def test_corrections_are_applied(context, scan):
    dark, gain = np.random.default_rng(0).uniform(1, 2, (2, 160, 192))
    dataset = hyperslab.libertem.load(context, scan)
    result = context.run_udf(dataset, SumUDF(), corrections=CorrectionSet(dark=dark, gain=gain))
    assert_allclose(result["intensity"].data, scan.sum((0, 1), dark=dark, gain=gain), rtol=1e-5)


def test_workers_in_other_processes_reopen_the_scan(scan):
    with Context.make_with("pipelined", cpus=1) as context:
        result = context.run_udf(hyperslab.libertem.load(context, scan.view[1:], sig_dims=3), SumSigUDF())
    assert_allclose(result["intensity"].data, SCAN[1:].sum((1, 2, 3)), rtol=1e-6)


def test_disks_and_rings_are_those_of_libertem():
    assert_array_equal(hs.disk((30, 40), 10, (12, 21.5)), circular(21.5, 12, 40, 30, 10))
    assert_array_equal(hs.ring((30, 40), 5, 13, (12, 21)), ring(21, 12, 40, 30, 13, 5))
