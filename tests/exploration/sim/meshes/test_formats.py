"""OBJ, PLY, Collada and STL files."""

import numpy as np
import pytest
import trimesh
from PIL import Image

from exploration.sim.meshes.files import read_mesh
from exploration.sim.meshes.formats import model, obj
from exploration.sim.meshes.formats.glb_writer import Piece, write_glb
from mapper.errors import InputError
from tests.support.gltf import image_bytes
from tests.support.meshes import house

# A wall of 4 × 3 m round a doorway of 2 × 2 m.
DOORWAY = [(0, 0), (1, 0), (1, 2), (3, 2), (3, 0), (4, 0), (4, 3), (0, 3)]

TWO_FACES = """\
# Two faces, with their own materials
mtllib my room.mtl
v 0 0 0
v 1 0 0
v 1 1 0  # a corner
vt 0.25 0.125
vt 0.5
vn 0 0 1
usemtl wood
f -3/1/1 -2/2/1 -1/1/1
v 0 1 0 1.0
usemtl glass
f 1//1 3/2 \\
  -1
"""
MATERIALS = "newmtl wood\nKd 0 0 0\nmap_Kd -s 1 1 1 -clamp on maps\\old oak.png\nnewmtl glass\nKd 0 0.5 1\nd 0.2\n"

COLLADA = """\
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.5"/><up_axis>Z_UP</up_axis></asset>
<library_images><image id="image"><init_from>../textures/old%20oak.png</init_from></image></library_images>
<library_effects><effect id="effect"><profile_COMMON>
  <newparam sid="surface"><surface type="2D"><init_from>image</init_from></surface></newparam>
  <newparam sid="sampler"><sampler2D><source>surface</source></sampler2D></newparam>
  <technique sid="common"><lambert><diffuse><texture texture="sampler" texcoord="uv"/></diffuse></lambert></technique>
</profile_COMMON></effect></library_effects>
<library_materials><material id="oak"><instance_effect url="#effect"/></material></library_materials>
<library_geometries><geometry id="wall"><mesh>
  <source id="xyz"><float_array id="a" count="24">{points}</float_array><technique_common>
    <accessor source="#a" count="8" stride="3"><param name="X"/><param name="Y"/><param name="Z"/></accessor>
  </technique_common></source>
  <source id="st"><float_array id="b" count="2">0.25 0.125</float_array><technique_common>
    <accessor source="#b" count="1" stride="2"><param name="S"/><param name="T"/></accessor>
  </technique_common></source>
  <vertices id="vertices"><input semantic="POSITION" source="#xyz"/></vertices>
  <polylist count="1" material="paint">
    <input semantic="VERTEX" source="#vertices" offset="0"/><input semantic="TEXCOORD" source="#st" offset="1"/>
    <vcount>8</vcount><p>0 0 1 0 2 0 3 0 4 0 5 0 6 0 7 0</p>
  </polylist>
</mesh></geometry></library_geometries>
<library_nodes><node id="n0"><scale>2 2 2</scale><instance_geometry url="#wall"><bind_material><technique_common>
  <instance_material symbol="paint" target="#oak"/>
</technique_common></bind_material></instance_geometry></node>{nodes}</library_nodes>
<library_visual_scenes><visual_scene id="scene">
  <node><instance_node url="#n{top}"/></node><node><translate>0 10 0</translate><instance_node url="#n0"/></node>
</visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#scene"/></scene>
</COLLADA>
"""


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def area(mesh):
    return trimesh.triangles.area(mesh.triangles()).sum()


def collada(doublings=0):
    twice = '<node id="n{0}"><instance_node url="#n{1}"/><instance_node url="#n{1}"/></node>'
    nodes = "".join(twice.format(level + 1, level) for level in range(doublings))
    return COLLADA.format(points=" ".join(f"{x} 0 {z}" for x, z in DOORWAY), nodes=nodes, top=doublings)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("obj", {}),
        ("ply", {}),
        ("ply", {"encoding": "ascii"}),
        ("stl", {}),
        ("STL", {"file_type": "stl_ascii"}),
        ("dae", {}),
    ],
)
def test_another_programs_export_gives_the_same_triangles(tmp_path, suffix, options):
    original = trimesh.load(house(tmp_path / "original.glb"), force="mesh", process=False)
    original.export(tmp_path / f"a.{suffix}", **options)
    assert np.allclose(read_mesh(tmp_path / f"a.{suffix}", "z", 1).triangles(), original.triangles, atol=1e-5)


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
@pytest.mark.parametrize(
    "text", [TWO_FACES, "\ufeff" + TWO_FACES.replace("\n", "\r\n"), TWO_FACES.replace("\nv ", "\n  v\t").rstrip()]
)
def test_an_obj_file_may_count_backwards_and_mix_kinds_of_corner(tmp_path, monkeypatch, text, chunk_bytes):
    monkeypatch.setattr(obj, "_CHUNK_BYTES", chunk_bytes)
    write(tmp_path / "my room.mtl", MATERIALS)
    write(tmp_path / "maps/old oak.png", image_bytes([[(1, 2, 3)]]))
    mesh = read_mesh(write(tmp_path / "a.obj", text), "z", 1)
    assert mesh.triangles()[..., :2].tolist() == [[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]]
    assert mesh.uvs[mesh.faces[0]].tolist() == [[0.25, 0.875], [0.5, 1], [0.25, 0.875]]
    assert mesh.uvs[mesh.faces[1, 1]].tolist() == [0.5, 1]
    wood, glass = (mesh.materials[number] for number in mesh.material_ids)
    assert (wood.texture.tolist(), wood.colour) == ([[[1, 2, 3]]], (1, 1, 1))
    assert (glass.texture, glass.colour) == (None, (0, 0.5, 1))


def test_a_concave_polygon_leaves_its_doorway_open_and_keeps_its_vertices_colours(tmp_path):
    text = "".join(f"v {x} 0 {z} 1 0 0.2\n" for x, z in DOORWAY) + "f 1 2 3 4 5 6 7 8\n"
    mesh = read_mesh(write(tmp_path / "a.obj", text), "z", 1)
    assert area(mesh) == pytest.approx(4 * 3 - 2 * 2)
    assert (trimesh.triangles.cross(mesh.triangles())[:, 1] < 0).all()
    assert (mesh.vertex_colours == (255, 0, 51)).all()


@pytest.mark.parametrize("line", ["f 1 2 4", "f 0 1 2", "f -4 1 2", "f 1 2 x", "v 1,5 2,5 0", "v 1 2"])
@pytest.mark.filterwarnings("ignore:string or file could not be read")
def test_an_obj_file_with_a_bad_line_is_refused(tmp_path, line):
    with pytest.raises(InputError, match=r"a\.obj: damaged"):
        read_mesh(write(tmp_path / "a.obj", f"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n{line}\n"), "z", 1)


TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\n"


def test_an_obj_corner_may_end_with_a_slash(tmp_path):
    mesh = read_mesh(write(tmp_path / "a.obj", TRIANGLE + "f 1/1/ 2/1/ 3/1/\nf 3// 2// 1//"), "z", 1)
    assert mesh.faces.tolist() == [[0, 1, 2], [2, 1, 0]]


def test_a_number_sign_in_the_name_of_a_material_or_a_texture_begins_no_comment(tmp_path):
    write(tmp_path / "a.mtl", "newmtl Material_#1 # red\nKd 1 0 0 #red\nnewmtl Material_#2\nmap_Kd Map #3.png\n")
    write(tmp_path / "Map #3.png", image_bytes([[(1, 2, 3)]]))
    faces = "usemtl Material_#1\nf 1 2 3 #first\nusemtl Material_#2 # oak\nf 1 2 3\n"
    mesh = read_mesh(write(tmp_path / "a.obj", "mtllib a.mtl\n" + TRIANGLE + faces), "z", 1)
    red, oak = (mesh.materials[number] for number in mesh.material_ids)
    assert (red.colour, red.texture, oak.texture.tolist()) == ((1, 0, 0), None, [[[1, 2, 3]]])


def test_an_mtl_file_in_the_folder_above_leads_no_further_up(tmp_path):
    write(tmp_path / "private.png", image_bytes([[(1, 2, 3)]]))
    write(tmp_path / "house/a.mtl", "newmtl a\nmap_Kd ../private.png\n")
    path = write(tmp_path / "house/meshes/a.obj", f"mtllib ../a.mtl\n{TRIANGLE}usemtl a\nf 1 2 3\n")
    assert all(material.texture is None for material in read_mesh(path, "z", 1).materials)


def test_a_tiff_whose_offsets_have_the_wrong_type_costs_only_its_colour(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "a.tif")
    offsets_as_integers, offsets_as_text = b"\x11\x01\x04\x00", b"\x11\x01\x02\x00"
    write(tmp_path / "a.tif", (tmp_path / "a.tif").read_bytes().replace(offsets_as_integers, offsets_as_text))
    write(tmp_path / "a.mtl", "newmtl a\nmap_Kd a.tif\n")
    path = write(tmp_path / "a.obj", f"mtllib a.mtl\n{TRIANGLE}usemtl a\nf 1 2 3\n")
    assert all(material.texture is None for material in read_mesh(path, "z", 1).materials)


UTM_M = np.array([512_345.678, 5_412_345.678, 321.0])


def in_utm(path):
    """Write the triangle of `TRIANGLE`, moved by `UTM_M`, with all its digits."""
    corners = (np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]) + UTM_M).tolist()
    lines = ["{} {} {}\n".format(*corner) for corner in corners]
    if path.suffix == ".glb":
        write_glb(path, [Piece(np.array(corners), np.array([[0, 1, 2]]), np.zeros((3, 3), np.uint8))])
        return path
    properties = "".join(f"property double {axis}\n" for axis in "xyz")
    faces = "element face 1\nproperty list uchar int vertex_indices\n"
    texts = {
        ".obj": "v ".join(["", *lines]) + "f 1 2 3\n",
        ".ply": f"ply\nformat ascii 1.0\nelement vertex 3\n{properties}{faces}end_header\n{''.join(lines)}3 0 1 2\n",
        ".stl": f"solid a\nfacet normal 0 0 1\nouter loop\n{'vertex '.join(['', *lines])}endloop\nendfacet\nendsolid\n",
    }
    return write(path, texts[path.suffix])


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "glb"])
def test_a_mesh_in_map_coordinates_keeps_its_shape_and_its_place(tmp_path, caplog, suffix):
    mesh = read_mesh(in_utm(tmp_path / f"a.{suffix}"), "z", 1)
    assert mesh.triangles()[0] - UTM_M == pytest.approx(np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]), abs=1e-4)
    assert not caplog.text


@pytest.mark.parametrize("moved", ["points", "translate", "matrix"])
def test_so_does_a_collada_file(tmp_path, moved):
    x, y, z = UTM_M
    text = collada()
    near = read_mesh(write(tmp_path / "near.dae", text), "z", 1).triangles()
    if moved == "points":
        points = " ".join(f"{along + x / 2} {y / 2} {up + z / 2}" for along, up in DOORWAY)
        text = COLLADA.format(points=points, nodes="", top=0)
    else:
        numbers = f"{x} {y} {z}" if moved == "translate" else f"1 0 0 {x} 0 1 0 {y} 0 0 1 {z} 0 0 0 1"
        text = text.replace("<scale>", f"<{moved}>{numbers}</{moved}><scale>")
    assert read_mesh(write(tmp_path / "a.dae", text), "z", 1).triangles() - UTM_M == pytest.approx(near, abs=1e-4)


def test_a_mesh_that_its_own_file_has_rounded_gets_a_warning_and_one_far_up_is_refused(tmp_path, caplog):
    trimesh.load(in_utm(tmp_path / "a.obj"), process=False).export(tmp_path / "binary.stl")
    read_mesh(tmp_path / "binary.stl", "z", 1)
    assert "rounds them to 0.50 m" in caplog.text
    with pytest.raises(InputError, match="5,412 km above or below its origin, given that y is up"):
        read_mesh(tmp_path / "a.obj", "y", 1)


def ply_square(vertex_properties, vertex_values, comment=""):
    properties = "".join(f"property {entry}\n" for entry in ["float x", "float y", "float z", *vertex_properties])
    vertices = "".join(f"{x} {y} 0 {vertex_values}\n" for x, y in [(0, 0), (2, 0), (2, 2), (0, 2)])
    faces = "element face 1\nproperty list uchar int vertex_indices\n"
    return f"ply\nformat ascii 1.0\n{comment}element vertex 4\n{properties}{faces}end_header\n{vertices}4 0 1 2 3\n"


def test_a_ply_scan_keeps_its_quads_and_its_colours_or_its_texture(tmp_path):
    text = ply_square(["uchar red", "uchar green", "uchar blue"], "10 20 30")
    mesh = read_mesh(write(tmp_path / "a.ply", text), "z", 1)
    assert area(mesh) == 4
    assert (mesh.vertex_colours == (10, 20, 30)).all()
    assert (mesh.materials[0].colour, mesh.materials[0].unlit) == ((1, 1, 1), True)

    write(tmp_path / "a.png", image_bytes([[(1, 2, 3)]]))
    text = ply_square(["float s", "float t"], "0.25 0.125", "comment TextureFile a.png\n")
    mesh = read_mesh(write(tmp_path / "a.ply", text), "z", 1)
    assert (mesh.uvs == (0.25, 0.875)).all()
    assert mesh.materials[0].texture.tolist() == [[[1, 2, 3]]]


def test_a_collada_file_gives_its_axis_its_unit_its_instances_and_a_texture_from_the_next_folder(tmp_path):
    write(tmp_path / "textures/old oak.png", image_bytes([[(1, 2, 3)]]))
    mesh = read_mesh(write(tmp_path / "meshes/a.dae", collada()))
    assert (mesh.up, mesh.unit_m) == ("z", 0.5)
    assert mesh.vertices.max(axis=0).tolist() == [4, 5, 3]
    assert area(mesh) == pytest.approx(2 * (4 * 3 - 2 * 2))
    assert mesh.materials[0].texture.tolist() == [[[1, 2, 3]]]
    assert (mesh.uvs == (0.25, 0.875)).all()


@pytest.mark.parametrize("reference", ['url="#effect"', 'target="#oak"', "<init_from>image", "<source>surface"])
def test_a_broken_collada_material_costs_only_its_colour(tmp_path, reference):
    text = collada().replace(reference, reference[:-2] + "x" + reference[-2:])
    assert area(read_mesh(write(tmp_path / "a.dae", text))) == pytest.approx(2 * (4 * 3 - 2 * 2))


def test_a_broken_collada_geometry_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.dae: damaged"):
        read_mesh(write(tmp_path / "a.dae", collada().replace('source="#xyz"', 'source="#none"')))


def test_a_collada_file_that_would_unpack_to_any_size_is_refused(tmp_path):
    with pytest.raises(InputError, match="more than the 1,000,000 times"):
        read_mesh(write(tmp_path / "a.dae", collada(doublings=40)))
    with pytest.raises(InputError, match="without entities"):
        read_mesh(write(tmp_path / "a.dae", '<!DOCTYPE COLLADA [<!ENTITY a "b">]>' + collada()))


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "dae"])
def test_a_file_with_too_many_triangles_or_cut_short_or_not_downloaded_is_refused(tmp_path, monkeypatch, suffix):
    path = house(tmp_path / f"a.{suffix}")
    monkeypatch.setattr(model, "MAX_TRIANGLES", 215)
    with pytest.raises(InputError, match="216 triangles, more than the 215"):
        read_mesh(path)
    with pytest.raises(InputError, match=f"a.{suffix}: "):
        read_mesh(write(path, path.read_bytes()[:400]))
    with pytest.raises(InputError, match="git lfs pull"):
        read_mesh(write(path, "version https://git-lfs.github.com/spec/v1\n"))


def test_a_text_ply_file_that_ends_before_its_last_face_is_refused(tmp_path):
    header = "ply\nformat ascii 1.0\nelement vertex 5\nproperty float x\nproperty float y\nproperty float z\n"
    header += "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    without_last_face = header + "0 0 0\n4 0 0\n4 3 0\n0 3 0\n0 0 2\n4 0 1 2 3\n"
    (tmp_path / "a.ply").write_text(without_last_face + "3 0 1 4\n")
    assert len(read_mesh(tmp_path / "a.ply", "z", 1).faces) == 3
    (tmp_path / "a.ply").write_text(without_last_face)
    with pytest.raises(InputError, match=r"a\.ply: cut short, after 1 of its 2 faces"):
        read_mesh(tmp_path / "a.ply", "z", 1)
