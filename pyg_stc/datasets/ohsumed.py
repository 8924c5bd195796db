"""Ohsumed."""

from pathlib import Path

from pyg_stc._downloads.fetching import Download, tar_members
from pyg_stc.datasets.benchmark import TEXT_GCN, Benchmark, lines_of
from pyg_stc.datasets.corpus import Corpus


class Ohsumed(Benchmark):
    """7,400 medical abstracts on 23 kinds of disease: 3,357 to train on and 4,043 to test.

    Collected by William Hersh et al. and labelled by MEDLINE's indexers; the subset is Thorsten
    Joachims's, and the list of those with one label is by Yao et al. The abstracts belong to their
    publishers, and further terms were not checked. The sources are Alessandro Moschitti's archive,
    which has no published checksum, and that list, from the TextGCN repository.
    """

    _folder = "ohsumed"
    _sources = (
        Download(
            "ohsumed-first-20000-docs.tar.gz",
            ("http://disi.unitn.it/moschitti/corpora/ohsumed-first-20000-docs.tar.gz",),
            None,
        ),
        Download(
            "ohsumed.txt",
            (f"{TEXT_GCN}/data/ohsumed.txt",),
            "sha256:724b8ed25eb3d99b90b86fdc4ef5e2450b386ff0ba348afe38f420cd61eccc16",
        ),
    )

    @classmethod
    def _parse(cls, paths: list[Path]) -> Corpus:
        abstracts = {tuple(parts[-3:]): data for parts, data in tar_members(paths[0])}
        listed = [
            tuple(line.split("\t")[0].split("/")[-3:]) for line in lines_of(paths[1].read_bytes())
        ]
        if missing := [name for name in listed if name not in abstracts]:
            raise ValueError(
                f"{len(missing):,} listed abstracts are missing, such as {'/'.join(missing[0])}"
            )
        listed.sort(key=lambda name: (name[0] == "test", name))
        return Corpus._of(
            (abstracts[name].decode("latin-1"), name[1], name[0].removesuffix("ing"))
            for name in listed
        )
