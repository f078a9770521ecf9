# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(infiniband verbs_ext.h verbs_ext_driver.h)
