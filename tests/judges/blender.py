"""Imports a .glb or .bvh into Blender, and saves its joints or renders it. It needs a Python with bpy."""

import argparse
import json
import math
from pathlib import Path

import bpy
from mathutils import Euler, Vector

DISTANCE = 5  # metres from the camera to the person

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path)
parser.add_argument("times", type=json.loads, help="seconds, as a JSON list")
parser.add_argument("--joints", type=Path, help="a JSON file for the joints at each time, with Y up")
parser.add_argument("--render", type=Path, help="a folder for a picture of each time and view; for a .glb")
parser.add_argument("--views", type=json.loads, default=[0, 90], help="degrees around the person")
parser.add_argument("--follow", default="hips", help="the bone that pictures centre on")
parser.add_argument("--metres", type=float, default=2.2, help="the height that a picture shows")
parser.add_argument("--pixels", type=int, default=240)
options = parser.parse_args()

bpy.ops.wm.read_factory_settings(use_empty=True)
scene, is_bvh = bpy.context.scene, options.file.suffix == ".bvh"
if is_bvh:
    bpy.ops.import_anim.bvh(filepath=str(options.file), update_scene_fps=True)
else:
    bpy.ops.import_scene.gltf(filepath=str(options.file))
(armature,) = (each for each in scene.objects if each.type == "ARMATURE")

if options.render:
    bpy.ops.mesh.primitive_plane_add(size=60)
    bpy.context.object.data.materials.append(floor := bpy.data.materials.new("floor"))
    squares = floor.node_tree.nodes.new("ShaderNodeTexChecker")
    squares.inputs["Scale"].default_value = 120  # half a metre each
    squares.inputs["Color1"].default_value = 0.02, 0.05, 0.02, 1
    squares.inputs["Color2"].default_value = 0.05, 0.1, 0.05, 1
    floor.node_tree.links.new(squares.outputs[0], floor.node_tree.nodes["Principled BSDF"].inputs[0])
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0, 0.7))
    bpy.context.object.data.energy = 3
    bpy.ops.object.camera_add()
    scene.camera, scene.world = bpy.context.object, bpy.data.worlds.new("sky")
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = 0.12, 0.12, 0.12, 1
    scene.camera.data.angle = 2 * math.atan(options.metres / 2 / DISTANCE)
    scene.render.engine, scene.render.use_persistent_data = "CYCLES", True
    scene.cycles.samples, scene.cycles.max_bounces, scene.cycles.use_denoising = 6, 0, False
    scene.render.resolution_x, scene.render.resolution_y = options.pixels * 3 // 4, options.pixels

frames = []
for number, seconds in enumerate(options.times):
    frame, part = divmod(seconds * scene.render.fps / scene.render.fps_base, 1)
    scene.frame_set(int(frame) + is_bvh, subframe=part)  # A BVH begins at frame 1, and a glTF at 0.
    joints = {bone.name: armature.matrix_world @ bone.head for bone in armature.pose.bones}
    frames.append({"joints": {name: (x, z, -y) for name, (x, y, z) in joints.items()}})
    for degrees in options.views if options.render else ():
        scene.camera.rotation_euler = turn = Euler((math.radians(87), 0, math.radians(degrees)))
        scene.camera.location = joints[options.follow] + turn.to_matrix() @ Vector((0, 0, DISTANCE))
        scene.render.filepath = str(options.render.absolute() / f"{number}-{degrees}.png")
        bpy.ops.render.render(write_still=True)
if options.joints:
    options.joints.write_text(json.dumps(frames))
