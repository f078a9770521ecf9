# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
add_library(vext-settings STATIC launcher.cpp quantity.cpp settings.cpp)
target_include_directories(vext-settings PRIVATE ${PROJECT_SOURCE_DIR})
