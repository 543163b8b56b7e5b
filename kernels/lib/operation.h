// What the elementwise kernels do with two values.
#pragma once

#define OPERATION_COPY 0
#define OPERATION_ADD 1
#define OPERATION_SUBTRACT 2
#define OPERATION_MULTIPLY 3
#define OPERATION_ABS_DIFF 4
#define OPERATION_DIVIDE 5
// None of these can overflow.
#define OPERATION_MINIMUM 6
#define OPERATION_MAXIMUM 7
#define OPERATION_COMPARE 8

// The outcomes of a comparison. A relation is a set of them, so that all relations share a kernel.
enum { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
