cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(kiln 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE kiln::kiln)

add_executable(ranks ranks.cpp)
target_link_libraries(ranks PRIVATE kiln::distributed)
