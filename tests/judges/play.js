// Plays an animation file with three.js, and prints what it finds as JSON.
//   node play.js FILE TIMES [AVATAR.vrm]     TIMES are seconds, as a JSON list
// With an avatar, FILE is a .vrma, which three-vrm plays on it.

import { readFileSync } from "node:fs";
import { VRMLoaderPlugin } from "@pixiv/three-vrm";
import * as vrma from "@pixiv/three-vrm-animation";
import validator from "gltf-validator";
import * as THREE from "three";
import { BVHLoader } from "three/addons/loaders/BVHLoader.js";
import { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";

const [file, times, avatar] = process.argv.slice(2);
const report = { warnings: [] };
console.warn = (text) => report.warnings.push(text);

function load(path) {
  const loader = new GLTFLoader();
  loader.register(() => ({ name: "no pictures", loadTexture: async () => new THREE.Texture() }));
  loader.register((parser) => new VRMLoaderPlugin(parser));
  if (avatar) loader.register((parser) => new vrma.VRMAnimationLoaderPlugin(parser));
  return loader.parseAsync(new Uint8Array(readFileSync(path)).buffer, "");
}

let root, clip, vrm;
const nodes = {};
if (file.endsWith(".bvh")) {
  const bvh = new BVHLoader().parse(readFileSync(file, "utf8"));
  [root, clip] = [bvh.skeleton.bones[0], bvh.clip];
} else {
  report.issues = (await validator.validateBytes(new Uint8Array(readFileSync(file)))).issues;
  const gltf = await load(file);
  [root, clip] = [gltf.scene, gltf.animations[0]];
  if (avatar) {
    vrm = (await load(avatar)).userData.vrm;
    root = vrm.scene.add(Object.assign(new vrma.VRMLookAtQuaternionProxy(vrm.lookAt), { name: "gaze" }));
    clip = vrma.createVRMAnimationClip(gltf.userData.vrmAnimations[0], vrm);
    report.custom = [...gltf.userData.vrmAnimations[0].expressionTracks.custom.keys()];
  }
}
if (vrm) for (const [name, bone] of Object.entries(vrm.humanoid.rawHumanBones)) nodes[name] = bone.node;
else root.traverse((node) => (nodes[node.name] = node));

function state() {
  root.updateMatrixWorld(true);
  const place = ([name, node]) => [name, node.getWorldPosition(new THREE.Vector3()).toArray()];
  const found = { joints: Object.fromEntries(Object.entries(nodes).map(place)) };
  if (vrm) {
    found.weights = Object.fromEntries(vrm.expressionManager.expressions.map((x) => [x.expressionName, x.weight]));
    found.gaze = [vrm.lookAt.yaw, vrm.lookAt.pitch];
  } else {
    const box = new THREE.Box3().setFromObject(root, true); // around the skinned vertices
    found.box = [box.min.toArray(), box.max.toArray()];
  }
  return found;
}

report.rest = state();
report.duration = clip.duration;
const mixer = new THREE.AnimationMixer(root);
mixer.clipAction(clip).play();
report.frames = JSON.parse(times).map((time) => {
  mixer.setTime(time);
  vrm?.update(0);
  return state();
});
console.log(JSON.stringify(report));
