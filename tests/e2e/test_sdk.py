"""A program outside the checkout, built on the installed C++ library."""

import re

from harness import BUILD, execute

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(pixmill 0.1 REQUIRED)
add_executable(user user.cc)
target_link_libraries(user PRIVATE pixmill::client)
"""
PROGRAM = """
#include <pixmill/client/client.h>

#include <iostream>
#include <opencv2/core.hpp>

namespace pm = pixmill::client;

int main(int, char** argv) {
  const cv::Mat image = (cv::Mat_<uchar>(2, 3) << 1, 2, 3, 4, 5, 6);
  const auto mirror = pm::Homography({{{2, 0}, {0, 0}, {0, 1}, {2, 1}}}, image.size()).value();
  const pm::Graph graph = pm::Graph::Input("x").Warp(mirror).Transpose();
  std::cout << pm::Client(argv[1]).Run(graph, {{"x", image}}).value().reshape(1, 1);
}
"""


def succeed(*command):
    done = execute(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_find_package_gives_a_working_client(daemon, tmp_path):
    succeed("cmake", "--install", BUILD, "--component", "sdk", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved elsewhere")
    for file in prefix.rglob("*.cmake"):
        assert str(BUILD) not in file.read_text()
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "user.cc").write_text(PROGRAM)
    # A library built with sanitizers needs them at the link.
    cache = (BUILD / "CMakeCache.txt").read_text()
    toolchain = re.findall("^(CMAKE_CXX_(?:COMPILER|FLAGS):.*)", cache, re.M)
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-GNinja", *(f"-D{line}" for line in toolchain)]
    succeed("cmake", "-S", tmp_path, "-B", tmp_path / "build", *settings)
    succeed("cmake", "--build", tmp_path / "build")
    printed = succeed(tmp_path / "build/user", daemon.address)
    assert re.findall(r"\d+", printed) == list("362514")
