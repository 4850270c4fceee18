# Installs BUILD_DIR, moves the installation, and builds and runs examples/custom_op against it.

set(example ${CMAKE_CURRENT_LIST_DIR}/../examples/custom_op)
set(work ${BUILD_DIR}/consumer)
if(SANITIZE)
  set(flags -fsanitize=address,undefined)
endif()

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${work})
run(${CMAKE_COMMAND} --install ${BUILD_DIR} --prefix ${work}/first)
file(RENAME ${work}/first ${work}/prefix)
run(${CMAKE_COMMAND} -S ${example} -B ${work}/build -G ${GENERATOR} -DCMAKE_MAKE_PROGRAM=${MAKE_PROGRAM}
    -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${flags} -DCMAKE_PREFIX_PATH=${work}/prefix)
run(${CMAKE_COMMAND} --build ${work}/build)
run(${work}/build/custom_op ${example}/model.pbtxt ${work}/model.onnx)
file(STRINGS ${work}/model.onnx ops REGEX "squash/Tanh")
if(NOT ops)
  message(FATAL_ERROR "The converted model lacks the handler's Tanh")
endif()
file(REMOVE_RECURSE ${work})
