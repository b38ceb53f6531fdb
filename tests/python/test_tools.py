"""The pytest plugin, and a real notebook."""

import xml.etree.ElementTree as xml

import nbclient
import nbformat

CASES = """
    n = 0
    @testing:case="first"
    n += 1
    assert 1, n == 1
    @testing:case="second"
    assert 2, n == 5
    @testing:case="refused", exception=1
    1 2 + 1 2 3
"""


def test_cases_and_goldens_are_collected(pytester):
    pytester.makefile(".dos", cases=CASES, right="1 + 1", wrong="1 + 2", test_plain="x = 1", job="throw 'not a test'")
    for name in ("right.out", "wrong.out"):
        (pytester.path / name).write_text("2\n")
    (pytester.mkdir("setup") / "shared.dos").write_text("assert 1, false")
    result = pytester.runpytest("-v")
    result.assert_outcomes(passed=4, failed=2)
    result.stdout.fnmatch_lines(["cases.dos::second FAILED*", "* --> *cases.dos:6:*", "-2", "+3"])
    pytester.runpytest("cases.dos::first", "job.dos").assert_outcomes(passed=1, failed=1)
    pytester.runpytest("--vaquita-bless", "wrong.dos").assert_outcomes(passed=1)
    assert (pytester.path / "wrong.out").read_text() == "3\n"


def test_a_broken_preamble_fails_every_case(pytester):
    pytester.makefile(".dos", cases=CASES.replace("n = 0", "n = nope"))
    pytester.runpytest().assert_outcomes(failed=3)


def test_settings_and_the_fixture(pytester):
    pytester.makeini("[pytest]\nvaquita_modules = lib\nvaquita_timeout = 1")
    (pytester.mkdir("lib") / "fees.dos").write_text("module fees\ndef fee(x) { return 2 * x }")
    pytester.makefile(".dos", test_fees="use fees\nassert 1, fee(1) == 2", test_endless="do {} while (true)")
    pytester.makepyfile("""
        import pytest

        @pytest.mark.parametrize("turn", range(2))
        def test_fresh(vaquita, turn):
            assert vaquita.run("use fees; old = defined(`x); x = now(); sleep(86400000); (old, now() - x, fee(2))") == [
                False, 86400000, 4]
    """)
    result = pytester.runpytest()
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*timed out after 1s*"])


def test_a_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    hostile = "<script>alert(1)</script> & $x$"
    cells = [
        "%load_ext vaquita\nimport vaquita\nsession = vaquita.Session()\nsession.upload({'given': 7})",
        f"%%dos\nt = table(['{hostile}'] as note).rename!(`note, '<b>')\nprint('made')\nt",
        f"%%dos\nplot(1 3 2, , '{hostile}')\ntable(1..1000 as x)",
        "%%dos session\ngiven * 6",
        "%%dos\nsize(t)\ngiven",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, allow_errors=True, timeout=120).execute()
    loaded, (printed, table), (chart, long), (product,), (size, error) = (cell.outputs for cell in notebook.cells)

    def parsed(output):
        return xml.fromstring(f"<div>{output.data['text/html']}</div>")

    assert (loaded, printed.text) == ([], "made\n")
    assert [parsed(table).findtext(f".//{tag}") for tag in ("th", "td")] == ["<b>", hostile]
    assert hostile in xml.fromstring(chart.data["image/svg+xml"]).itertext()
    assert [cell.text for cell in parsed(long).iter("td")][9:12] == ["10", "…", "991"]
    assert (product.data["text/plain"], size.data["text/plain"]) == ("42", "1")
    assert " --> <cell>:3:1" in error.traceback and not any("Traceback" in line for line in error.traceback)
