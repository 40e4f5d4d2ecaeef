import doctest
import re
import subprocess
import sys

import jax
import matplotlib

from tools import reference

ROOT = reference.PAGE.parents[1]


def test_the_page_is_current():
    # In a process of its own, since the tests' shape checker wraps the kernels.
    program = "import sys; from tools import reference; sys.stdout.buffer.write(reference.page().encode())"
    made = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, check=True).stdout.decode()
    assert made == reference.PAGE.read_text(encoding="utf-8"), "Run `make reference`."


def test_its_examples_run(pretrained):
    pretrained("facebook/dinov2-small")
    matplotlib.use("agg")
    blocks = re.findall(r"```pycon\n(.*?)```", reference.PAGE.read_text(encoding="utf-8"), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "reference", None, 0)
    with jax.numpy_rank_promotion("allow"):
        failed, attempted = doctest.DocTestRunner().run(examples)
    assert not failed and attempted > 40
