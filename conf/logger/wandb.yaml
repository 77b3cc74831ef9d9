mode: null # offline; or online, or disabled
project: proxlab
entity: null # your default entity
group: null # the name of the sweep's folder
share_patient_data: false # true sends images, paths and data options of patient data too
