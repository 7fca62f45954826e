# The native part of the Python package. It uses the libraries that it was built with, wherever they
# are; for a wheel that others can use, scripts/build-wheel.sh has auditwheel copy them in.
target_include_directories(lacenet PRIVATE include)
target_link_libraries(lacenet PRIVATE lacenet_shared PkgConfig::jansson m)
set_target_properties(lacenet lacenet_shared PROPERTIES
  INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lacenet lacenet_shared DESTINATION lacenet/_native)
