"""Start vision, NMEA input, fusion and the overlay.

    ros2 launch marine_perception full.launch.py --show-args

To rename topics, copy this file and fill in `remappings`, or include it in a GroupAction after SetRemap.
"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node, PushRosNamespace

from marine_perception_ros.launch_actions import shut_down_on_failure, start_after_parameter_check
from marine_perception_ros.launch_options import PROFILE_EXECUTABLES, get_config_directory, get_node_environment

RESPAWN_DELAY_S = 1.0


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "params_file", default_value="", description="Parameter file. Empty selects config/default.yaml."
            ),
            DeclareLaunchArgument("namespace", default_value="", description="Namespace of every node."),
            DeclareLaunchArgument(
                "use_sim_time", default_value="false", description="Follow /clock. Implied by `bag` and `demo`."
            ),
            DeclareLaunchArgument("bag", default_value="", description="ROS 1 or ROS 2 bag to replay once."),
            DeclareLaunchArgument("demo", default_value="false", description="Replay a simulated encounter in a loop."),
            DeclareLaunchArgument(
                "profile", default_value="", description="`fast` or `papers`. Empty selects the file's vision.profile."
            ),
            DeclareLaunchArgument("rviz", default_value="false", description="Open RViz with the sample layout."),
            start_after_parameter_check(create_nodes),
        ]
    )


def create_nodes(options):
    """Return the node actions for `options`, a marine_perception_ros.launch_options.LaunchOptions."""
    common_parameters = {"params_file": options.params_file, "use_sim_time": options.use_sim_time}
    remappings = []  # for example [("camera/image_raw", "/mast/image"), ("tracks", "/perception/tracks")]

    def create_node(executable, name, parameters):
        return Node(
            package="marine_perception",
            executable=executable,
            name=name,
            parameters=[parameters],
            remappings=remappings,
            additional_env=get_node_environment(executable),
            respawn=True,
            respawn_delay=RESPAWN_DELAY_S,
            output="screen",
        )

    actions = [
        PushRosNamespace(LaunchConfiguration("namespace")),
        create_node("nmea", "nmea", common_parameters),
        create_node("fusion", "fusion", common_parameters),
    ]
    for camera in options.cameras:
        camera_parameters = {**common_parameters, "camera": camera, "vision.profile": options.profile}
        # `vision`, or `dehaze`, `detect`, `wake` and `scene`; then `overlay`.
        for executable in (*PROFILE_EXECUTABLES[options.profile], "overlay"):
            actions.append(create_node(executable, options.get_node_name(executable, camera), camera_parameters))
    if options.bag or options.demo:
        player = Node(
            package="marine_perception",
            executable="player",
            name="player",
            parameters=[{"params_file": options.params_file, "bag": options.bag, "demo": options.demo}],
            remappings=remappings,
            additional_env=get_node_environment("player"),
            on_exit=shut_down_on_failure,
            output="screen",
        )
        actions.append(player)
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(get_config_directory() / "marine_perception.rviz")],
        remappings=remappings,
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return [*actions, rviz]
