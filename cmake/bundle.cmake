# Copies the libraries that liblacenet.so needs into its `folder`. They get names of their own, so
# that they never stand in for another package's copy, nor it for them.
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${folder}/liblacenet.so RESOLVED_DEPENDENCIES_VAR needed
  PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")

function(patch)
  execute_process(COMMAND ${patchelf} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# The licences ask that their notices go with the binaries. Only Debian's are in a known place.
function(copy_notice library)
  get_filename_component(name ${library} NAME)
  execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(MAKE_DIRECTORY ${folder}/licenses)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/licenses/${package})
  else()
    message(WARNING "Add the licence of ${name} to the wheel before you hand it to others")
  endif()
endfunction()

set(binaries ${folder}/lacenet ${folder}/liblacenet.so)
set(renamings "")
foreach(library ${needed})
  get_filename_component(name ${library} NAME)
  string(REGEX REPLACE "\\.so" "-lacenet.so" own_name ${name})
  file(REAL_PATH ${library} library)
  file(COPY_FILE ${library} ${folder}/${own_name})
  patch(--set-soname ${own_name} ${folder}/${own_name})
  copy_notice(${library})
  list(APPEND binaries ${folder}/${own_name})
  list(APPEND renamings --replace-needed ${name} ${own_name})
endforeach()

foreach(binary ${binaries})
  patch(${renamings} ${binary})
  patch(--force-rpath --set-rpath $ORIGIN ${binary})
endforeach()
