import subprocess
import sys


def run(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls_in_another_file(tmp_path):
    header = "from geoppd.base.jit import kernel\n"
    (tmp_path / "inner.py").write_text(header + "@kernel\ndef value(): return 1")
    (tmp_path / "outer.py").write_text(
        header + "from inner import value\n@kernel\ndef twice(): return 2 * value()"
    )
    code = "from outer import twice; print(twice(), len(twice.stats.cache_hits))"
    assert [run(code, tmp_path), run(code, tmp_path)] == ["2 0", "2 1"]
    (tmp_path / "inner.py").write_text(header + "@kernel\ndef value(): return 10")
    assert run(code, tmp_path) == "20 0"


def test_detection_does_not_import_the_samplers(tmp_path):
    code = "import sys, geoppd.detection.detect; print({'geoppd.solvers.space', 'geoppd.selection'} & set(sys.modules))"
    assert run(code, tmp_path) == "set()"
