"""Every name that the docs and notebooks of a release show."""

import pkgutil
import subprocess
import sys

import pytest

import jaxpose

TOP = """Convention Density Evaluation InputError Model Predictions Sample circle evaluate fit generative inspect load
metrics plots refine rotations show_progress smooth"""
BELOW = {
    "jaxpose": """circle.GRID_DEG circle.difference circle.distance circle.kernel circle.maximise circle.refine
        metrics.errors metrics.flip_rate metrics.median_error plots.plot_confusion plots.plot_density
        plots.plot_error_by_angle plots.plot_prediction plots.plot_reliability Model.answer Model.export Model.info
        Model.log_density Model.predict Model.prepare Model.rotation_log_density Model.save
        Model.density Model.stream Model.tracker""",
    "jaxpose.data.inspection": "inspect",
    "jaxpose.data.synthetic": "render turntable",
    "jaxpose.data.video": "Writer",
    "jaxpose.features.fisher": "fisher_pyramid",
    "jaxpose.features.gmm": "em fit_gmm",
    "jaxpose.features.kmeans": "fit_kmeans lloyd nearest",
    "jaxpose.features.pca": "fit_pca project",
    "jaxpose.features.pyramid": "join",
    "jaxpose.features.sift": "dense_sift enrich",
    "jaxpose.features.words": "word_pyramid",
    "jaxpose.nets.alexnet": "layers",
    "jaxpose.nets.convolution": "Network",
    "jaxpose.nets.resnet": "layers",
    "jaxpose.generative": """Keypoints Settings affinity estimate fit fit_track match objective predict sift
        principal_eigenvector clustering.alignment clustering.spectral_clusters graph.match_log_probability
        mixture.log_terms regression.arc space.embed tracks.follow""",
    "jaxpose.heads.circular": "fit score",
    "jaxpose.heads.svm": "SvmHead solve targets",
    "jaxpose.methods": "METHODS Method.explain",
    "jaxpose.report.matching": "plot_matching",
    "jaxpose.report.page": "write_report",
    "jaxpose.report.sheet": "save",
}


def test_the_top_level_names_are_exactly_these():
    assert sorted(jaxpose.__all__) == sorted(TOP.split())
    assert all(getattr(jaxpose, name) for name in jaxpose.__all__)


@pytest.mark.parametrize("module", BELOW)
def test_the_names_below_it_resolve(module):
    assert all(pkgutil.resolve_name(f"{module}:{name}") is not None for name in BELOW[module].split())


def test_importing_the_package_does_not_wait_for_jax():
    program = "import sys, jaxpose; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
