"""A model as it is filmed: its floor, lamps and camera, and what is drawn into the scene."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from mcpjax.errors import unknown
from mcpjax.reports.rendering import CAMERAS, GHOST_COLOUR

GOAL_COLOUR = (0.95, 0.25, 0.15, 1.0)
HAZE = (0.78, 0.83, 0.9, 1.0)
OWN_CAMERA = "scene"
"""A model that has a camera of this name is filmed by it, and shows its own goal."""
Moment = Mapping[str, Any]
"""One step of an episode."""
_G = mujoco.mjtGeom


def choose_camera(model: mujoco.MjModel, asked: str | None) -> str:
    """One of the model's own comes before one of ours with the same name."""
    own = [name for index in range(model.ncam) if (name := model.camera(index).name)]
    if asked is None:
        return OWN_CAMERA if OWN_CAMERA in own else "follow"
    if asked not in (*own, *CAMERAS):
        raise unknown("camera", str(asked), {*own, *CAMERAS})
    return asked


class Stage:
    """It changes the looks of `model`."""

    def __init__(self, model: mujoco.MjModel, camera: str) -> None:
        self.model, self.data, self.camera = model, mujoco.MjData(model), mujoco.MjvCamera()
        self._ghost = mujoco.MjData(model)
        mujoco.mj_forward(model, self.data)
        self._moves = (model.body_weldid > 0) & (model.body_mocapid[model.body_rootid] < 0)
        own = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, camera)
        self.follows, self._shows_goal = own < 0, choose_camera(model, None) == OWN_CAMERA
        self._aim(*CAMERAS.get(camera, CAMERAS["follow"]))
        if not self.follows:
            self.camera.type, self.camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, own
        self._level, self._lamps = self.camera.lookat[2], model.light_bodyid == 0
        self._distance = self._focus()[1]
        self._dress()

    def pose(self, moment: Moment) -> None:
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            setattr(self.data, name, moment[name])
        mujoco.mj_forward(self.model, self.data)
        x, y, z = self._centre()
        # It does not bob with a gait, and follows a robot that climbs or falls further.
        slack = self.camera.distance / 5
        self.camera.lookat = x, y, np.clip(self._level, z - slack, z + slack)
        # Shadows are cast within a box round each lamp's axis.
        rays = self.model.light_dir[self._lamps]
        self.model.light_pos[self._lamps] = self._focus()[0] - 2 * self._distance * rays
        mujoco.mj_camlight(self.model, self.data)

    def add_markers(self, scene: mujoco.MjvScene, moment: Moment) -> None:
        """Add as many as the scene has room for. `View.markers` describes the rows."""
        if "ghost" in moment:
            self._add_ghost(scene, moment["ghost"])
        rows = list(moment.get("markers", ()))
        if "heading" in moment and not self._shows_goal:
            above = np.append(moment["position"], 1.2)
            tip = above + 2 * np.append(moment["heading"], 0)
            rows.append([int(_G.mjGEOM_ARROW), *[0.05] * 3, *above, *tip, *GOAL_COLOUR])
        if "target" in moment and not self._shows_goal:
            post = (*moment["target"], 0, *moment["target"], 0.8)
            rows.append([int(_G.mjGEOM_CYLINDER), *[0.15] * 3, *post, *GOAL_COLOUR])
        for row in np.array(rows, float):
            kind, (size, start, end, colour) = int(row[0]), np.split(row[1:], [3, 6, 9])
            stretches = kind not in (int(_G.mjGEOM_SPHERE), int(_G.mjGEOM_BOX))
            if not np.isfinite(row).all() or (stretches and np.allclose(start, end)):
                continue
            if scene.ngeom == scene.maxgeom:
                return
            geom = scene.geoms[scene.ngeom]
            scene.ngeom += 1
            mujoco.mjv_initGeom(geom, kind, size, start, np.eye(3).ravel(), np.float32(colour))
            geom.category = mujoco.mjtCatBit.mjCAT_DECOR
            if stretches:
                mujoco.mjv_connector(geom, kind, size[0], start, end)

    def _add_ghost(self, scene: mujoco.MjvScene, qpos: np.ndarray) -> None:
        self._ghost.qpos, first, option = qpos, scene.ngeom, mujoco.MjvOption()
        mujoco.mj_kinematics(self.model, self._ghost)
        option.sitegroup[:], option.tendongroup[:] = 0, 0
        moving = mujoco.mjtCatBit.mjCAT_DYNAMIC
        mujoco.mjv_addGeoms(self.model, self._ghost, option, mujoco.MjvPerturb(), moving, scene)
        for geom in scene.geoms[first : scene.ngeom]:
            geom.rgba, geom.matid, geom.transparent = GHOST_COLOUR, -1, 1
            geom.category = mujoco.mjtCatBit.mjCAT_DECOR

    def _aim(self, azimuth: float, elevation: float) -> None:
        """From as far away as suits the size of what moves."""
        model, camera, centre = self.model, self.camera, self._centre()
        reach = np.linalg.norm(self.data.geom_xpos - centre, axis=1) + model.geom_rbound
        camera.distance = 4 * reach[self._moves[model.geom_bodyid]].max(initial=0.05)
        camera.azimuth, camera.elevation, camera.lookat = azimuth, elevation, centre
        camera.lookat[2] -= np.clip(0.4 * centre[2], 0, camera.distance / 10)

    def _centre(self) -> np.ndarray:
        mass = self.model.body_mass * self._moves + 1e-12
        return np.asarray(mass @ self.data.xipos / mass.sum())

    def _focus(self) -> tuple[np.ndarray, float]:
        """The point that the camera looks at, and how far away that is."""
        if self.follows:
            return self.camera.lookat, self.camera.distance
        index = self.camera.fixedcamid
        eye, ahead = self.data.cam_xpos[index], -self.data.cam_xmat[index, 2::3]
        distance = max(float(np.linalg.norm(self._centre() - eye)), self.camera.distance / 4)
        return eye + distance * ahead, distance

    def _dress(self) -> None:
        """An evenly lit floor without an edge, and no effect that is slow without a GPU."""
        model, vis, view = self.model, self.model.vis, self._distance / self.model.stat.extent
        vis.quality.shadowsize, vis.quality.offsamples = 2048, 4
        vis.map.shadowclip, vis.map.znear, vis.map.zfar = 0.7 * view, view / 20, 20 * view
        vis.map.fogstart, vis.map.fogend = 2.5 * view, 10 * view
        has_sky = int(mujoco.mjtTexture.mjTEXTURE_SKYBOX) in model.tex_type
        vis.rgba.fog = HAZE if has_sky else (0, 0, 0, 1)
        vis.headlight.ambient = np.maximum(vis.headlight.ambient, 0.3)
        model.mat_reflectance[:] = 0
        model.light_type[self._lamps] = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        model.light_specular[:], vis.headlight.specular = 0, (0, 0, 0)
        floors = model.geom_type == _G.mjGEOM_PLANE
        model.geom_size[floors] = 0, 0, 5
        materials = model.geom_matid[floors & (model.geom_matid >= 0)]
        model.mat_texuniform[materials], model.mat_texrepeat[materials] = True, (1, 1)
        for texture in set(model.mat_texid[materials].flat) - {-1}:
            # A floor of full contrast flickers under a fast robot.
            pixels = model.texture(texture).data
            if np.ptp(pixels) > 128:
                pixels[:] = 70 + pixels // 8
