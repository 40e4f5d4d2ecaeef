import io

import pytest
from PIL import Image

from jaxpose import InputError
from jaxpose.labelling import server


def test_it_answers_only_its_own_page(desk, client):
    desk.add("a.jpg")
    page = client(desk.serve())
    label = {"id": page.first_id(), "status": "accepted", "azimuth": -10}
    for headers, status in [
        ({"Host": "other.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
    ]:
        assert page.ask("/confirm", label, **headers)[0] == status
        assert page.ask(f"/picture/{label['id']}", **headers)[0] == status
    assert page.ask("/confirm", label, Content_Type="text/plain")[0] == 415
    for wrong in ({"azimuth": float("nan")}, {"azimuth": "left"}, {"elevation": 91}, {"status": "=1+1"}):
        assert page.ask("/confirm", label | wrong)[0] == 400
    assert page.ask("/box", {"id": label["id"], "box": [50, 50, 10, 10]})[0] == 400
    assert not desk.out.exists()
    assert page.ask("/confirm", label, Origin=page.address.rstrip("/"))[0] == 200
    assert page.ask("/confirm", label)[0] == 409
    assert desk.rows("azimuth") == [("350",)]


def test_it_serves_the_listed_pictures_upright_and_no_other_file(desk, client):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (3000, 60)).save(desk.photos / "sideways.jpg", exif=exif)
    page = client(desk.serve())
    assert Image.open(io.BytesIO(page.ask(f"/picture/{page.first_id()}")[1])).size == (40, 2000)
    for path in ("/picture/sideways.jpg", "/picture/0", f"/{desk.photos}/sideways.jpg", "/../server.py"):
        assert page.ask(path)[0] == 404


def test_it_listens_on_loopback_and_names_a_port_in_use():
    with server.listen(0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(InputError, match=f"Port {port} is in use"):
            server.listen(port)
