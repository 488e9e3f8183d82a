from forgetlib.cli import main
from forgetlib.notebooks import book_folder, cover, refresh


def test_the_front_page_shows_the_chapters_own_figure():
    stored = cover.cover_png(book_folder() / cover.COVER_CHAPTER)
    assert (book_folder() / cover.COVER).read_bytes() == stored


def test_a_refresh_stores_the_outputs_and_renews_the_front_page(small_book, monkeypatch):
    monkeypatch.setattr(cover, "COVER_CHAPTER", "decay.ipynb")
    monkeypatch.setattr(cover, "COVER_FIGURE", "curve")
    assert refresh.main([]) == 0
    assert (small_book / cover.COVER).read_bytes() == cover.cover_png(small_book / "decay.ipynb")


def test_the_book_is_executed_in_a_copy_and_built_strictly(small_book, tmp_path, capsys):
    stored, out = (small_book / "decay.ipynb").read_bytes(), tmp_path / "out"
    (out / "html").mkdir(parents=True)
    for name in (".buildinfo", "stale.html"):
        (out / "html" / name).touch()

    # The chapter has no stored outputs, so its quotation is a warning, and a warning is an error.
    assert main(["book", "--no-execute", "--out", str(out)]) == 1
    assert "half" in capsys.readouterr().err
    assert (out / "html" / "stale.html").exists()

    assert main(["book", "--out", str(out)]) == 0
    page = (out / "html" / "book" / "decay.html").read_text("utf-8")
    assert ">0.25<" in page
    assert ">1,797<" in page
    assert 'alt="A falling curve."' in page
    listing = (out / "html" / "book" / "front.html").read_text("utf-8")
    assert "<p>length of the curve</p></td>" in listing
    assert not (out / "html" / "stale.html").exists()
    assert [path.name for path in out.iterdir()] == ["html"]
    assert (small_book / "decay.ipynb").read_bytes() == stored


def test_a_readers_own_html_folder_is_not_replaced(small_book, tmp_path, capsys):
    (tmp_path / "html").mkdir()
    (tmp_path / "html" / "thesis.html").touch()
    assert main(["book", "--out", str(tmp_path)]) == 2
    assert "not a rendered book" in capsys.readouterr().err
