"""Start only the `dehaze` node: visibility classification and WSID."""

from ament_index_python import get_package_share_path
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource


def generate_launch_description():
    path = get_package_share_path("marine_perception") / "launch" / "include" / "paper_node.launch.py"
    include = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(path)), launch_arguments={"executable": "dehaze", "profile": "papers"}.items()
    )
    return LaunchDescription([GroupAction([include])])
