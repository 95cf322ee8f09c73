"""What `why` prints, and where its errors go."""

from harness import CPU, check_page, needs_root, run

pytestmark = needs_root


def test_a_run_prints_what_its_saved_result_shows_with_and_without_all(tmp_path):
    for flags in [], ["--all"]:
        live = run("why", "--force", "-c", CPU, "-d", "300ms", "--json", tmp_path / "r.json",
                   "--html", tmp_path / "live.html", *flags).stdout
        saved = run("report", tmp_path / "r.json", "--html", tmp_path / "saved.html", *flags).stdout
        assert live == saved and ("--all" in check_page(live)) == (not flags)
        assert (tmp_path / "live.html").read_text() == (tmp_path / "saved.html").read_text()


def test_a_failed_command_keeps_its_status_and_our_error_is_printed_once():
    done = run("why", "-c", CPU, "--json", "/dev/full", "--", "sh", "-c", "exit 3", status=3)
    assert done.stderr.count("No space left on device") == 1 and "available" in done.stdout
