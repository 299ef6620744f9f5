cmake_minimum_required(VERSION 3.16)
project(marine_perception NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}" REALPATH)
get_filename_component(root "${root}/../.." ABSOLUTE)

ament_python_install_package(marine_perception_ros PACKAGE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")

# The core package and its weights. Its message definitions are a symlink in the source tree, and are copied here.
set(core "${PYTHON_INSTALL_DIR}/marine_perception")
install(DIRECTORY "${root}/src/marine_perception/" DESTINATION "${core}"
  PATTERN __pycache__ EXCLUDE PATTERN definitions EXCLUDE)
install(DIRECTORY "${root}/msgs/msg/" DESTINATION "${core}/conversions/definitions")
install(DIRECTORY "${root}/launch" "${root}/config" DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

# Each executable runs on the interpreter that colcon found, so a virtual environment is needed only for the build.
get_executable_path(python Python3::Interpreter CONFIGURE)
foreach(executable vision dehaze detect wake scene nmea fusion overlay player check_parameters)
  configure_file(executable.in bin/${executable} @ONLY)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/bin/${executable}" DESTINATION lib/${PROJECT_NAME})
endforeach()

ament_package()
