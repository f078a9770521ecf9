# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# scripts/bench builds and runs this. It uses the tests' pins.
find_package(benchmark REQUIRED)

add_executable(vext-bench churn.cpp contenders.cpp counter.cpp hit_rates.cpp hits.cpp main.cpp
  mappings.cpp messages.cpp misses.cpp scaling.cpp streams.cpp threads.cpp)
target_include_directories(vext-bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vext-bench PRIVATE vext-test-support benchmark::benchmark vext-test-ucx)

if(TARGET notices-subnet)
  add_executable(vext-bench-notices notices.cpp)
  target_link_libraries(vext-bench-notices PRIVATE notices-subnet)
endif()
