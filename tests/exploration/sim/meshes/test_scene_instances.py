"""Habitat's scene datasets, whose scenes are a stage with objects placed in it."""

import json

import numpy as np
import pytest
import trimesh

from exploration.envs.datasets.habitat_files import file_for_habitat
from exploration.envs.datasets.scenes import find_scenes
from exploration.sim.meshes.files import named_files, named_files_stamp, read_mesh
from exploration.sim.meshes.mesh import NO_CLASS
from exploration.sim.scene_files import find_scene_files
from mapper.errors import InputError
from tests.support.meshes import box, storey

# A quarter turn to the left about Habitat's vertical, with w first.
QUARTER_TURN = [np.sqrt(0.5), 0, np.sqrt(0.5), 0]

CUPBOARD = """\
<robot name="cupboard"><link name="body"/>
  <joint name="hinge" type="revolute">
    <origin xyz="1 0 0" rpy="0 1.5707963 0"/><parent link="body"/><child link="door"/>
  </joint>
  <link name="door"><visual>
    <origin xyz="0 1 0"/><geometry><mesh filename="../../objects/block.glb" scale="2 1 1"/></geometry>
  </visual></link>
</robot>
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps(content).encode() if isinstance(content, dict) else content)
    return path


@pytest.fixture
def dataset(tmp_path):
    """Return the folder of a dataset that is laid out as ReplicaCAD is. Its block is 1 × 2 × 3 m, from the origin."""
    root = tmp_path / "flats [1]"
    write(root / "stages/room.glb", trimesh.util.concatenate(storey(0, 6)).export(file_type="glb"))
    write(root / "objects/block.glb", box(0, 0, 0, 1, 2, 3).export(file_type="glb"))
    write(root / "urdf/cupboard/cupboard.urdf", CUPBOARD.encode())
    stage = {"render_asset": "../../stages/room.glb", "up": [0, 0, 1], "front": [0, 1, 0]}
    write(root / "configs/stages/room.stage_config.json", stage)
    block = {"render_asset": "../../objects/block.glb"}
    write(root / "configs/objects/chair.object_config.json", {**block, "semantic_id": 7})
    write(root / "configs/objects/armchair.object_config.json", {**block, "semantic_id": 7, "COM": [1, 0, 0]})
    write(root / "configs/ssd/names.json", {"classes": [{"id": 7, "name": "chair"}, {"id": 8, "name": "cupboard"}]})
    giant = {"original_file": "configs/objects/chair.object_config.json", "attributes": {"scale": [2, 2, 2]}}
    config = {
        "stages": {"paths": {".json": ["configs/stages"]}},
        "objects": {"paths": {".json": ["configs/obj*"]}, "configs": [{"template_handle": "giant", **giant}]},
        "articulated_objects": {"paths": {".urdf": ["urdf/*/"]}, "default_attributes": {"semantic_id": 8}},
        "scene_instances": {"paths": {".json": ["configs/scenes"]}},
        "semantic_scene_descriptor_instances": {"map": "configs/ssd/names.json"},
    }
    write(root / "flats.scene_dataset_config.json", config)
    return root


def scene(dataset, **content):
    stage = {"template_name": "stages/room", "translation": [50, 50, 50]}
    return write(dataset / "configs/scenes/apt_0.scene_instance.json", {"stage_instance": stage, **content})


def bounds_in_habitat(mesh, class_id):
    x, y, z = mesh.triangles()[mesh.class_ids == class_id].reshape(-1, 3).T
    return [(x.min(), z.min(), -y.max()), (x.max(), z.max(), -y.min())]


@pytest.mark.parametrize(
    ("scene_origin", "entry", "bounds"),
    [
        ("asset_local", {}, [(10, 0, 0), (11, 2, 3)]),
        ("asset_local", {"rotation": QUARTER_TURN, "non_uniform_scale": [2, 1, 1]}, [(10, 0, -2), (13, 2, 0)]),
        ("asset_local", {"template_name": "giant", "uniform_scale": 2}, [(10, 0, 0), (14, 8, 12)]),
        ("asset_local", {"translation_origin": "COM"}, [(9.5, -1, -1.5), (10.5, 1, 1.5)]),
        (None, {"uniform_scale": 2}, [(9, -2, -3), (11, 2, 3)]),
        (None, {"template_name": "objects/armchair", "uniform_scale": 2}, [(8, 0, 0), (10, 4, 6)]),
    ],
)
def test_an_object_is_placed_by_its_origin_or_its_centre_of_mass(dataset, scene_origin, entry, bounds):
    entries = [{"template_name": "chair", "translation": [10, 0, 0], **entry}]
    mesh = read_mesh(scene(dataset, translation_origin=scene_origin, object_instances=entries))
    assert (mesh.up, mesh.unit_m, mesh.class_names) == ("y", 1, ("chair",))
    assert np.allclose(bounds_in_habitat(mesh, 0), bounds, atol=1e-5)
    # The stage is turned upright, and not moved.
    stage = mesh.triangles()[mesh.class_ids == NO_CLASS]
    assert np.allclose(stage, trimesh.util.concatenate(storey(0, 6)).triangles, atol=1e-5)


def test_a_semantic_id_in_quotes_keeps_its_class_and_one_that_is_no_number_is_refused(dataset):
    config = dataset / "configs/objects/chair.object_config.json"
    path = scene(dataset, object_instances=[{"template_name": "chair"}])
    write(config, {"render_asset": "../../objects/block.glb", "semantic_id": "7"})
    assert read_mesh(path).class_names == ("chair",)
    write(config, {"render_asset": "../../objects/block.glb", "semantic_id": "seven"})
    with pytest.raises(InputError, match="seven"):
        read_mesh(path)


def test_an_articulated_object_has_its_joints_at_zero_and_a_missing_one_is_left_out(dataset, caplog):
    entries = [{"template_name": "cupboard", "translation": [10, 0, 0]}, {"template_name": "fridge"}]
    mesh = read_mesh(scene(dataset, articulated_object_instances=entries))
    assert mesh.class_names == ("cupboard",)
    assert np.allclose(bounds_in_habitat(mesh, 0), [(11, 1, -2), (14, 3, 0)], atol=1e-5)
    assert "left out: fridge" in caplog.text


@pytest.mark.parametrize("has_config", [False, True])
def test_the_stamp_changes_when_an_articulated_object_is_downloaded_later(dataset, has_config):
    if has_config:
        config = dataset / "flats.scene_dataset_config.json"
        write(config, config.read_bytes().replace(b'".urdf"', b'".json"'))
        write(dataset / "urdf/fridge/fridge.ao_config.json", {"urdf_filepath": "fridge.urdf"})
    path = scene(dataset, articulated_object_instances=[{"template_name": "fridge"}])
    before = named_files_stamp(path)
    write(dataset / "urdf/fridge/fridge.urdf", CUPBOARD.encode())
    assert named_files_stamp(path) != before


def test_a_missing_object_an_asset_outside_the_dataset_and_a_missing_config_are_named(dataset, tmp_path):
    with pytest.raises(InputError, match="'sofa' is not among the objects"):
        read_mesh(scene(dataset, object_instances=[{"template_name": "sofa"}]))

    outside = write(tmp_path / "outside.glb", (dataset / "objects/block.glb").read_bytes())
    write(dataset / "configs/objects/sofa.object_config.json", {"render_asset": str(outside)})
    with pytest.raises(InputError, match="no mesh file of its dataset"):
        read_mesh(scene(dataset, object_instances=[{"template_name": "sofa"}]))

    (dataset / "flats.scene_dataset_config.json").unlink()
    with pytest.raises(InputError, match=r"no \*\.scene_dataset_config\.json"):
        read_mesh(scene(dataset))


def test_a_datasets_folder_and_its_config_stand_for_its_scenes_and_not_its_furniture(dataset):
    path = scene(dataset, object_instances=[{"template_name": "chair"}])
    assert find_scene_files(dataset) == find_scene_files(dataset / "flats.scene_dataset_config.json") == [path]
    assert {dataset / "objects/block.glb", dataset / "configs/objects/chair.object_config.json"} < set(
        named_files(path)
    )

    scans = write(dataset / "scans.scene_dataset_config.json", {"stages": {"paths": {".glb": ["stages/*.glb"]}}})
    assert find_scene_files(scans) == [dataset / "stages/room.glb"]
    assert read_mesh(path).class_names == ("chair",)


def test_an_episode_names_its_scene_without_a_suffix_and_habitat_gets_the_scene_with_its_config(dataset, tmp_path):
    path = scene(dataset)
    config = dataset / "flats.scene_dataset_config.json"
    episode = {
        "scene_id": "apt_0",
        "scene_dataset_config": f"./data/scene_datasets/{dataset.name}/{config.name}",
        "start_position": [3, 0, -3],
        "start_rotation": [0, 0, 0, 1],
    }
    for spec in (write(tmp_path / "episodes.json", {"episodes": [episode]}), path):
        (source,) = find_scenes([str(spec)], scenes_dir=str(tmp_path))
        assert (source.name, source.scene_dataset) == ("scenes/apt_0", str(config))
        assert file_for_habitat(source, tmp_path / "copy.glb") == path


def test_a_position_that_is_no_number_is_blamed_on_the_scene_and_not_on_the_asset(dataset):
    with pytest.raises(InputError, match=r"apt_0\.scene_instance\.json: .*block\.glb is not finite"):
        read_mesh(scene(dataset, object_instances=[{"template_name": "chair", "translation": [None, 0, 0]}]))
