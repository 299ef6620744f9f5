"""Start one node of the `papers` profile for each camera. The including file sets `executable`."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node, PushRosNamespace

from marine_perception_ros.launch_actions import shut_down_on_failure, start_after_parameter_check
from marine_perception_ros.launch_options import get_node_environment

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
            OpaqueFunction(function=start_executable),
        ]
    )


def start_executable(context):
    executable = context.launch_configurations["executable"]
    return [start_after_parameter_check(lambda options: create_nodes(executable, options))]


def create_nodes(executable, options):
    """Return the node actions for `options`, a marine_perception_ros.launch_options.LaunchOptions."""
    common_parameters = {"params_file": options.params_file, "use_sim_time": options.use_sim_time}
    remappings = []  # for example [("camera/image_raw", "/mast/image")]

    actions = [PushRosNamespace(LaunchConfiguration("namespace"))]
    for camera in options.cameras:
        node = Node(
            package="marine_perception",
            executable=executable,
            name=options.get_node_name(executable, camera),
            parameters=[{**common_parameters, "camera": camera, "vision.profile": options.profile}],
            remappings=remappings,
            additional_env=get_node_environment(executable),
            respawn=True,
            respawn_delay=RESPAWN_DELAY_S,
            output="screen",
        )
        actions.append(node)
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
    return actions
