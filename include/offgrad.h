/* offgrad: the expensive term of a Bayesian model, and its gradient, on a GPU or the CPU.
 *
 * Put data (offgrad/data.h), make a plan (offgrad/term.h, gp.h, laplace.h, ode.h or glm.h),
 * evaluate many times. */
#ifndef OFFGRAD_H
#define OFFGRAD_H

#include "offgrad/context.h"
#include "offgrad/data.h"
#include "offgrad/glm.h"
#include "offgrad/gp.h"
#include "offgrad/laplace.h"
#include "offgrad/ode.h"
#include "offgrad/plan.h"
#include "offgrad/request.h"
#include "offgrad/status.h"
#include "offgrad/term.h"

#endif
