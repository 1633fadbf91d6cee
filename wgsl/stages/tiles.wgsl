$$ extends "stages/stage.wgsl"
$$ block stage
// A thread finds the first and last pose whose skeleton touches one tile of the picture. Most tiles have none.
$$ include "stages/figures.wgsl"
$$ include "stages/skeleton.wgsl"

fn run(at: vec2i, index: i32) {
    let middle = (vec2f(at) + 0.5) * {{ TILE }} - 0.5;
    var touching = vec2i(pose_count(), -1);
    for (var pose = 0; pose < pose_count(); pose++) {
        if any(depths(middle, pose) > vec2f(-0.75 * {{ TILE }})) {  // a little over half the diagonal
            touching = vec2i(min(touching.x, pose), pose);
        }
    }
    tiles[index] = touching;
}
$$ endblock
