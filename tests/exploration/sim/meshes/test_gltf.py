"""glTF and GLB files, with the extensions that published models use."""

import base64
import sys
from unittest import mock

import DracoPy
import numpy as np
import pytest

from exploration.sim.meshes.files import named_files, named_files_stamp, read_mesh
from exploration.sim.meshes.formats import textures
from exploration.sim.meshes.mesh import DEFAULT_COLOUR
from mapper.errors import InputError
from tests.support.gltf import SQUARE, SQUARE_FACES, Gltf, image_bytes

QUARTER_TURN = [0, 0, np.sqrt(0.5), np.sqrt(0.5)]
PIXELS = [[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (9, 9, 9)]]


def read(gltf, tmp_path, **options):
    return read_mesh(gltf.write(tmp_path / "a.glb"), "z", 1, **options)


def normals_z(mesh):
    a, b, c = mesh.triangles().transpose(1, 0, 2)
    return np.cross(b - a, c - a)[:, 2]


def test_nodes_scale_turn_and_move_their_children_and_a_mirrored_face_keeps_its_side(tmp_path):
    gltf = Gltf()
    child = gltf.add("nodes", mesh=gltf.mesh(), matrix=[-1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 3, 0, 0, 1])
    parent = gltf.add("nodes", children=[child], scale=[2, 1, 1], rotation=QUARTER_TURN, translation=[0, 0, 5])
    gltf.add("nodes", mesh=0)  # It is in no scene.
    gltf.add("scenes", nodes=[parent])
    mesh = read(gltf, tmp_path)
    assert np.allclose(mesh.vertices, [(0, 6, 5), (0, 4, 5), (-1, 4, 5), (-1, 6, 5)], atol=1e-6)
    assert normals_z(mesh) == pytest.approx([2, 2])


def test_normalised_integers_in_padded_rows_run_from_minus_one_to_one(tmp_path):
    gltf = Gltf()
    padded = np.array([(-32768, 0, 0, 7), (32767, 0, 0, 7), (0, 32767, 0, 7)], np.int16)
    view = gltf.view(padded.tobytes(), byteStride=8)
    positions = gltf.accessor(padded[:, :3], bufferView=view, normalized=True)
    gltf.add("nodes", mesh=gltf.add("meshes", primitives=[{"attributes": {"POSITION": positions}}]), scale=[4, 4, 4])
    assert np.allclose(read(gltf, tmp_path).triangles(), [[(-4, 0, 0), (4, 0, 0), (0, 4, 0)]])


def test_a_sparse_accessor_replaces_its_rows(tmp_path):
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh())
    gltf.tree["accessors"][0]["sparse"] = {
        "count": 1,
        "indices": {"bufferView": gltf.view(bytes([2])), "componentType": 5121},
        "values": {"bufferView": gltf.view(np.float32([7, 8, 9]).tobytes())},
    }
    assert read(gltf, tmp_path).vertices[2].tolist() == [7, 8, 9]


@pytest.mark.parametrize(("mode", "corners"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans_become_triangles_and_lines_are_left_out(tmp_path, mode, corners):
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh(faces=np.uint8(corners), mode=mode))
    gltf.add("nodes", mesh=gltf.mesh(mode=1))
    assert normals_z(read(gltf, tmp_path)).tolist() == [1, 1]


def test_instances_are_placed_within_their_node(tmp_path):
    gltf = Gltf()
    attributes = {
        "TRANSLATION": gltf.accessor(np.float32([(0, 0, 0), (10, 0, 0)])),
        "ROTATION": gltf.accessor(np.float32([(0, 0, 0, 1), QUARTER_TURN])),
    }
    gltf.add(
        "nodes", mesh=gltf.mesh(), scale=[2, 2, 2], extensions={"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    )
    assert np.allclose(read(gltf, tmp_path).vertices[[2, 6]], [(2, 2, 0), (18, 2, 0)], atol=1e-5)


def test_draco_gives_back_the_positions_with_their_texture_coordinates(tmp_path):
    gltf = Gltf()
    gltf.textured_square({"source": gltf.add("images", bufferView=gltf.view(image_bytes(PIXELS)))})
    encoded = DracoPy.encode(3 * SQUARE, SQUARE_FACES, tex_coord=SQUARE[:, :2].astype(float))
    ids = {attribute["num_components"]: attribute["unique_id"] for attribute in DracoPy.decode(encoded).attributes}
    draco = {"bufferView": gltf.view(encoded), "attributes": {"POSITION": ids[3], "TEXCOORD_0": ids[2]}}
    gltf.tree["meshes"][0]["primitives"][0]["extensions"] = {"KHR_draco_mesh_compression": draco}
    mesh = read(gltf, tmp_path)
    assert normals_z(mesh) == pytest.approx([9, 9], rel=0.01)
    assert np.allclose(mesh.vertices[:, :2], 3 * mesh.uvs, atol=0.01)


def test_meshopt_gives_back_filtered_positions_and_says_so_if_its_decoder_is_missing(tmp_path):
    meshopt = pytest.importorskip("meshopt")
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh())
    streams = [
        (meshopt.encode_filter_exp(3 * SQUARE, bits=16), "ATTRIBUTES", {"byteStride": 12, "filter": "EXPONENTIAL"}),
        (SQUARE_FACES.ravel(), "TRIANGLES", {"byteStride": 2}),
    ]
    for view, (values, mode, more) in zip(gltf.tree["bufferViews"], streams):
        stored = gltf.tree["bufferViews"][gltf.view(meshopt.encode_gltf_buffer(values, mode))]
        view["extensions"] = {"EXT_meshopt_compression": {**stored, "count": len(values), "mode": mode, **more}}
    assert normals_z(read(gltf, tmp_path)).tolist() == [9, 9]
    with mock.patch.dict(sys.modules, meshopt=None), pytest.raises(InputError, match="meshopt"):
        read(gltf, tmp_path)


def test_a_webp_texture_is_decoded_and_its_coordinates_are_scaled_turned_and_shifted(tmp_path):
    gltf = Gltf()
    webp = {"source": gltf.add("images", bufferView=gltf.view(image_bytes(PIXELS, "WEBP")))}
    transform = {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.25]}
    gltf.textured_square({"extensions": {"EXT_texture_webp": webp}}, extensions={"KHR_texture_transform": transform})
    mesh = read(gltf, tmp_path)
    assert np.array_equal(mesh.materials[0].texture, PIXELS)
    # The turn is anticlockwise in a picture whose v runs down.
    assert np.allclose(mesh.uvs, [(0, 1), (0, 0.5), (0.25, 0.5), (0.25, 1)])
    assert read(gltf, tmp_path, colours=False).materials[0].texture is None


def test_linear_colours_become_srgb(tmp_path):
    gltf = Gltf()
    colour = {"baseColorFactor": [0.2159, 0, 1, 0.1]}
    wall = gltf.add("materials", pbrMetallicRoughness=colour, extensions={"KHR_materials_unlit": {}})
    glass = gltf.add("materials", pbrMetallicRoughness=colour, alphaMode="BLEND")
    gltf.add("nodes", mesh=gltf.mesh(material=wall))
    gltf.add(
        "nodes", mesh=gltf.mesh(attributes={"COLOR_0": gltf.accessor(np.full((4, 4), 0.2159, "f4"))}, material=glass)
    )
    mesh = read(gltf, tmp_path)
    wall, _, glass, _ = (mesh.materials[number] for number in mesh.material_ids)
    assert wall.colour == pytest.approx((128 / 255, 0, 1), abs=1e-3)
    assert (wall.unlit, glass.unlit) == (True, False)
    assert mesh.vertex_colours[:, 0].tolist() == [255] * 4 + [128] * 4


def test_textures_that_cannot_be_decoded_cost_their_colour_and_one_warning(tmp_path, caplog):
    gltf = Gltf()
    gltf.textured_square({"source": gltf.add("images", bufferView=gltf.view(b"\xabKTX 20\xbb\r\n\x1a\n"))})
    gltf.textured_square({"source": gltf.add("images", bufferView=gltf.view(image_bytes(PIXELS)[:45]))})
    gltf.textured_square({"source": gltf.add("images", uri="missing.png")})
    gltf.textured_square({"extensions": {"KHR_texture_basisu": {"source": 0}}})
    mesh = read(gltf, tmp_path)
    assert len(mesh.faces) == 8
    assert all(material.texture is None and material.colour == DEFAULT_COLOUR for material in mesh.materials)
    assert caplog.text.count("4 of its 4 textures") == 1


def test_textures_are_shrunk_to_fit_and_one_that_is_too_large_is_not_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(textures, "MAX_TEXTURE_PIXELS", 64 * 64)
    monkeypatch.setattr(textures, "MAX_KEPT_PIXELS", 32 * 32)
    gltf = Gltf()
    for side in (64, 65):
        gltf.textured_square({"source": gltf.add("images", bufferView=gltf.view(image_bytes(np.ones((side, side)))))})
    shrunk, too_large = read(gltf, tmp_path).materials
    assert shrunk.texture.shape == (32, 32, 3)
    assert too_large.texture is None


def test_triangles_are_counted_before_any_is_unpacked(tmp_path):
    gltf = Gltf()
    gltf.mesh()
    gltf.tree["accessors"][1]["count"] = 3_000_000  # Unpacking would find that they are not there.
    for _ in range(31):
        gltf.add("nodes", mesh=0)
    with pytest.raises(InputError, match="31,000,000 triangles, more than"):
        read(gltf, tmp_path)


@pytest.mark.parametrize(
    ("section", "change"),
    [
        ("nodes", {"children": [0]}),
        ("nodes", {"mesh": 5}),
        ("nodes", {"scale": [float("nan"), 1, 1]}),
        ("accessors", {"count": 2}),
        ("accessors", {"count": 5000}),
        ("accessors", {"byteOffset": 40}),
        ("bufferViews", {"byteStride": 2**64 // 3 + 1}),
    ],
)
def test_a_damaged_tree_is_named(tmp_path, section, change):
    gltf = Gltf()
    gltf.add("scenes", nodes=[gltf.add("nodes", mesh=gltf.mesh())])
    gltf.tree[section][0].update(change)
    with pytest.raises(InputError, match=r"a\.glb: damaged"):
        read(gltf, tmp_path)


def test_vertex_colours_of_two_channels_are_named_as_damage(tmp_path):
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh())
    gltf.tree["meshes"][0]["primitives"][0]["attributes"]["COLOR_0"] = gltf.accessor(np.ones((4, 2), np.float32))
    with pytest.raises(InputError, match=r"a\.glb: damaged"):
        read(gltf, tmp_path)


def test_a_buffer_may_be_inline_or_lie_with_the_file_but_nowhere_else(tmp_path):
    gltf = Gltf()
    gltf.add("nodes", mesh=gltf.mesh())
    path = tmp_path / "models/house/a.gltf"
    path.parent.mkdir(parents=True)
    for name in ("models/house/my data.bin", "models/shared.bin", "models/house/notes.txt", "private.bin"):
        (tmp_path / name).write_bytes(gltf.buffer)

    inline = "data:application/octet-stream;base64," + base64.b64encode(gltf.buffer).decode()
    for uri in (inline, "my%20data.bin", "../shared.bin", r"C:\Users\author\my data.bin"):
        assert len(read_mesh(gltf.write(path, uri), "z", 1).faces) == 2
    elsewhere = tmp_path / "private.bin"
    for uri in ("../../private.bin", str(elsewhere), elsewhere.as_uri(), "notes.txt", "made-up://house/my%20data.bin"):
        with pytest.raises(InputError, match=r"no \.bin file that lies with it"):
            read_mesh(gltf.write(path, uri), "z", 1)


def test_the_stamp_changes_when_a_named_file_appears_or_changes(tmp_path):
    gltf = Gltf()
    gltf.textured_square({"source": gltf.add("images", uri="wall.png")})
    path = gltf.write(tmp_path / "a.gltf", "a.bin")
    assert named_files(path) == [tmp_path / "a.bin", tmp_path / "wall.png"]
    stamps = {named_files_stamp(path), named_files_stamp(path)}
    for name, content in [("a.bin", b"1"), ("wall.png", b"1"), ("a.bin", b"12")]:
        (tmp_path / name).write_bytes(content)
        stamps.add(named_files_stamp(path))
    assert len(stamps) == 4
