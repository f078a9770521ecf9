# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# A user's project in C, which gets verbs-ext from a git URL if it is given one.
cmake_minimum_required(VERSION 3.20)
project(consumer C)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(verbs-ext GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(verbs-ext)
else()
  find_package(ibverbs-ext 1.0 REQUIRED)
endif()

add_executable(client ../client.c)
target_link_libraries(client PRIVATE ibverbs-ext::ibverbs-ext)
