add_library(pixmill_plan axes.cc builder.cc graph.cc memory.cc move.cc planner.cc pointwise.cc
                         records.cc elementwise.cc value.cc wire_tensor.cc)
target_link_libraries(pixmill_plan PUBLIC pixmill_base pixmill_messages)
